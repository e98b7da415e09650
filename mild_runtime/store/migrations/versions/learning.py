"""KPI history, episodes, verdicts and models."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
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
