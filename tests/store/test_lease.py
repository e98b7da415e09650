"""One writer at a time."""

import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from store.records import audit_of

from mild_runtime.errors import InputError
from mild_runtime.standby.election import Election
from mild_runtime.store import postgres as bounded
from mild_runtime.store.folder import file_url
from mild_runtime.store.lease import LEASE_S, Deposed


@pytest.fixture
def pair(postgres, open_store):
    url = postgres.new_database()
    stores = open_store(url), open_store(url)
    elections = [Election(store.lease, name) for store, name in zip(stores, "ab", strict=True)]
    assert elections[0].win(0) and not elections[1].win(0)
    return *stores, *elections


def test_the_lease_passes_only_when_its_holder_falls_silent_who_then_cannot_write(pair):
    old, new, leader, standby = pair
    for now in range(1, 9):
        assert leader.keep() and not standby.win(now * LEASE_S)
    assert not standby.win(8.9 * LEASE_S) and standby.win(9 * LEASE_S)
    assert new.generation > old.generation and not leader.keep()
    with pytest.raises(Deposed):
        old.save_fact("late", "")
    old.lease.release()
    assert standby.keep() and new.fact("late") is None


def test_the_leader_of_many_switches_may_be_silent_for_longer(pair):
    *_, standby = pair
    assert not standby.win(1.5 * LEASE_S, switches=500)
    assert standby.win(4.1, switches=500)


def test_a_leader_that_stops_hands_over_at_once(pair):
    old, _, _, standby = pair
    old.lease.release()
    assert standby.win(0)


def test_a_leader_paused_in_the_middle_of_a_write_neither_blocks_its_successor_nor_commits(pair):
    old, new, _, standby = pair
    old.lease.seconds = 0.2
    with pytest.raises(sa.exc.SQLAlchemyError), old.writing() as connection:
        old.log(connection, 0, "old", "late", "written", None)
        assert any(standby.win(LEASE_S * attempt) for attempt in range(1, 100))
    assert audit_of(new) == []


def test_the_leader_outlasts_a_crash_of_the_database(pair, postgres):
    old, _, leader, standby = pair
    old.save_fact("before", "kept")
    postgres.stop()
    try:
        assert leader.keep() and not standby.win(10)
    finally:
        postgres.start()
    assert not standby.win(100)
    assert leader.keep() and old.fact("before") == "kept"


def test_a_server_that_does_not_answer_is_given_up_on(pair, monkeypatch):
    store = pair[0]
    with monkeypatch.context() as patch, store.engine.connect() as connection:
        patch.setattr(bounded, "ANSWER_S", 0.2)
        with pytest.raises(sa.exc.OperationalError, match="did not answer"):
            connection.exec_driver_sql("SELECT pg_sleep(30)")
    store.save_fact("after", "")


def test_a_second_controller_on_one_sqlite_file_is_refused_under_any_name(tmp_path, open_store):
    first = open_store(file_url(tmp_path / "state.db"))
    assert Election(first.lease, "a").win(0)
    (tmp_path / "alias.db").symlink_to("state.db")
    second = Election(open_store(file_url(tmp_path / "alias.db")).lease, "b")
    with pytest.raises(InputError, match="another controller is using"):
        second.win(0)
    first.close()
    assert second.win(0)


@pytest.mark.parametrize(
    "url", ["mysql://ann:secret@/mild", "secret", "postgresql://ann:secret@/mild?host={}"]
)
def test_a_bad_address_is_refused_without_its_password(url, tmp_path, open_store):
    with pytest.raises(InputError) as refusal:
        open_store(url.format(tmp_path))
    assert "secret" not in str(refusal.value)


def test_a_lock_that_someone_keeps_is_waited_for_once_and_again_only_after_a_write(tmp_path, open_store):
    store = open_store(file_url(tmp_path / "state.db"))
    store.lease.take("a", store.lease.read())

    def patience_ms():
        with store.engine.connect() as connection:
            return connection.exec_driver_sql("PRAGMA busy_timeout").scalar()

    with closing(sqlite3.connect(tmp_path / "state.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(sa.exc.OperationalError, match="locked"):
            store.save_fact("name", "")
        assert patience_ms() == 0
    store.save_fact("name", "")
    assert patience_ms() > 0
