"""Each test here that takes `url` or `store` runs on SQLite and on PostgreSQL."""

from contextlib import ExitStack, closing

import pytest

from mild_lab.chaos.postgres import running_postgres
from mild_runtime.store.database import Store
from mild_runtime.store.folder import file_url


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return file_url(tmp_path / "state.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def open_store():
    with ExitStack() as stack:
        yield lambda url: stack.enter_context(closing(Store(url)))


@pytest.fixture
def store(url, open_store):
    return open_store(url)
