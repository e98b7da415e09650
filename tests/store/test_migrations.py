"""Each released schema has a copy with data in released/, from scripts/keep_schema.py."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from store.records import assert_every_list_is_served, audit_of, every_row, site_on

from mild_runtime.errors import InputError
from mild_runtime.store import engines
from mild_runtime.store.backup import back_up, copy_rows, restore
from mild_runtime.store.folder import file_url
from mild_runtime.store.lease import Deposed

RELEASED = Path(__file__).with_name("released")
NEXT = """
import sqlalchemy as sa
from alembic import op
revision, down_revision = "next", {head!r}
def upgrade():
    op.add_column("facts", sa.Column("more", sa.Text))
    op.execute({statement!r})
"""


@pytest.mark.parametrize("revision", engines.revisions())
def test_a_controller_runs_on_what_each_release_left(revision, url, tmp_path, open_store):
    with closing(sqlite3.connect(tmp_path / "kept.db")) as kept:
        kept.executescript((RELEASED / f"{revision}.sql").read_text())
        (entries,) = kept.execute("SELECT count(*) FROM audit").fetchone()
    source, target = map(engines.create_engine, (file_url(tmp_path / "kept.db"), url))
    with source.connect() as reading, target.begin() as writing:
        engines.upgrade(writing, revision)
        copy_rows(reading, writing)
    target.dispose()
    store = open_store(url)
    assert len(audit_of(store)) == entries and store.remediation(1).approved_by == "admin"
    site = site_on(store)
    assert "disk" in site.assurance.config.intents and site.assurance.controls.windows
    assert_every_list_is_served(site)


def test_a_migration_is_all_or_nothing_deposes_the_old_release_and_is_run_on_old_backups(
    store, url, tmp_path, open_store, monkeypatch
):
    store.lease.take("the old release", store.lease.read())
    store.save_fact("name", "body")
    back_up(url, tmp_path / "backup.db")
    head, before = engines.revisions()[0], every_row(store)
    for statement in ("SELECT * FROM no_such_table", "SELECT 1"):
        folder = shutil.copytree(
            Path(engines.__file__).with_name("migrations"), tmp_path / str(len(statement))
        )
        (folder / "versions" / "next.py").write_text(NEXT.format(head=head, statement=statement))
        monkeypatch.setattr(engines, "_MIGRATIONS", folder)
        if "no_such" in statement:
            with pytest.raises(InputError, match="no_such_table"):
                open_store(url)
            store.save_fact("name", "body")
            assert every_row(store) == before
    upgraded = open_store(url)
    assert every_row(upgraded)["facts"] == [("name", "body", None)]
    with pytest.raises(Deposed):
        store.save_fact("late", "")
    upgraded.save_fact("name", "changed")
    restore(tmp_path / "backup.db", url, True, 0, "ann")
    assert upgraded.fact("name") == "body"
