"""The state folder and the database."""

import sqlite3
from contextlib import closing

import pytest

from mild_runtime.errors import InputError
from mild_runtime.store.database import Store
from mild_runtime.store.folder import StateFolder


def test_the_token_is_private_and_one_controller_holds_the_folder(tmp_path):
    folder = StateFolder(str(tmp_path / "what? 100%"))
    assert folder.token_file.stat().st_mode & 0o777 == 0o600
    Store(folder.database_url)
    assert (folder.path / "state.db").exists()
    with pytest.raises(InputError, match="another controller"):
        StateFolder(str(folder.path))


def test_a_database_that_cannot_be_read_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "state.db"
    Store(f"sqlite:///{path}")
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(InputError, match="newer release"):
        Store(f"sqlite:///{path}")

    other = tmp_path / "notes.txt"
    other.write_text("not a database " * 100)
    with pytest.raises(InputError, match="not a database"):
        Store(f"sqlite:///{other}")
    assert other.read_text() == "not a database " * 100
