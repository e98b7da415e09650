"""Indexes for the API's filters on the audit."""

from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    for column in ("actor", "event"):
        op.create_index(f"ix_audit_{column}", "audit", [column, "id"])
