"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    lease = op.create_table(
        "lease",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("holder", sa.Text),
        sa.Column("beat", sa.BigInteger, nullable=False),
    )
    op.bulk_insert(lease, [{"id": 1, "generation": 0, "beat": 0}])
    op.create_table(
        "facts", sa.Column("name", sa.Text, primary_key=True), sa.Column("body", sa.Text, nullable=False)
    )
    op.create_table(
        "incidents",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("state", sa.Text, nullable=False, index=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "remediations",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("state", sa.Text, nullable=False, index=True),
        sa.Column("incident_id", sa.Integer, index=True),
        sa.Column("changed_at", sa.Double, index=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "inputs",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "audit",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("time", sa.Double, nullable=False, index=True),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False, index=True),
        sa.Column("event", sa.Text, nullable=False),
        sa.Column("note", sa.Text),
    )
    for column in ("actor", "event"):
        op.create_index(f"ix_audit_{column}", "audit", [column, "id"])
    op.create_table(
        "series",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("name", sa.Text, nullable=False),
    )
    op.create_table(
        "history",
        sa.Column("page", sa.Integer, primary_key=True),
        sa.Column("start", sa.Double, primary_key=True, index=True),
        sa.Column("step", sa.Double, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "episodes",
        sa.Column("track", sa.Text, primary_key=True),
        sa.Column("intent", sa.Text, primary_key=True),
        sa.Column("start", sa.Double, primary_key=True, index=True),
        sa.Column("end", sa.Double, nullable=False),
        sa.Column("breach", sa.Double),
        sa.Column("lead", sa.Double),
        sa.Column("margin", sa.Double),
        sa.Column("incident", sa.Integer),
        sa.Column("link", sa.Text),
        sa.Column("remediated", sa.Boolean, nullable=False),
        sa.Column("maintenance", sa.Boolean, nullable=False),
        sa.Column("closed", sa.Boolean, nullable=False, index=True),
    )
    op.create_table(
        "verdicts",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("verdict", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "models",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Column("manifest", sa.LargeBinary),
        sa.Column("graph", sa.LargeBinary),
    )
