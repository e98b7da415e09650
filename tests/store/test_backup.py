"""Backups, and the migration of the kept copy of each released schema."""

import threading

import pytest
from store.records import audit_of, every_row, remediation
from typer.testing import CliRunner

from mild_cli.main import app
from mild_runtime.errors import InputError
from mild_runtime.standby.election import Election
from mild_runtime.store.backup import back_up, restore
from mild_runtime.store.folder import file_url
from mild_runtime.store.lease import Deposed


def test_a_backup_taken_during_writes_is_of_one_moment(store, url, tmp_path, open_store):
    done = threading.Event()

    def write():
        while not done.wait(0.001):
            store.save_remediation(remediation(store.last_remediation_id() + 1), 0, "ann", None)

    store.save_remediation(remediation(1), 0, "ann", None)
    writer = threading.Thread(target=write)
    writer.start()
    try:
        back_up(url, tmp_path / "backup.db")
    finally:
        done.set()
        writer.join()
    rows = every_row(open_store(file_url(tmp_path / "backup.db")))
    assert 0 < len(rows["remediations"]) == len(rows["audit"])
    assert (tmp_path / "backup.db").stat().st_mode & 0o777 == 0o600


def test_a_restore_deposes_the_running_controller_and_needs_leave_to_replace(
    store, url, tmp_path, open_store
):
    leader, file = Election(store.lease, "a"), tmp_path / "a backup?.db"
    assert leader.win(0)

    def mild(*words):
        return CliRunner().invoke(app, [*words, str(file)], env={"MILD_DATABASE_URL": url})

    store.save_remediation(remediation(1), 0, "ann", None)
    assert mild("backup").exit_code == 0
    assert "exists already" in str(mild("backup").exception)
    store.save_remediation(remediation(2), 0, "ann", None)
    assert "--replace" in str(mild("restore").exception) and leader.keep()

    assert mild("restore", "--replace").exit_code == 0
    assert not leader.keep()
    with pytest.raises(Deposed):
        store.save_fact("late", "")
    after = open_store(url)
    assert after.live_remediations() == [remediation(1)]
    assert [entry.event for entry in audit_of(after)] == ["restored", "suggested"]


def test_what_is_no_whole_backup_is_refused_and_nothing_is_lost(store, url, tmp_path):
    store.save_remediation(remediation(1, summary="x" * 50_000), 0, "ann", None)
    back_up(url, file := tmp_path / "backup.db")
    whole, before = file.read_bytes(), every_row(store)
    for content in (b"", b"some text " * 99, whole[: len(whole) // 2], whole[:-4096] + bytes(4096)):
        file.write_bytes(content)
        with pytest.raises(InputError, match=r"backup\.db"):
            restore(file, url, True, 0, "ann")
    assert every_row(store) == before
