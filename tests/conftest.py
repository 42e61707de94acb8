"""Databases and running services. tests/support/services.py shows how to use the latter."""

import asyncio
import json
import logging
import os
from contextlib import AsyncExitStack

import pytest

from pleat.database import Database
from tests.support.model_server import ModelServer
from tests.support.postgres import Postgres
from tests.support.services import as_process, in_process


def pytest_configure():
    """Keep every test, and what it starts, from finding real credentials or asking a cloud."""
    for name in [name for name in os.environ if name.endswith(("_API_KEY", "_API_BASE"))]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY="dummy",
        AWS_EC2_METADATA_DISABLED="true",
        GOOGLE_APPLICATION_CREDENTIALS=os.devnull,
        NO_GCE_CHECK="true",
    )


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/pleat.db"


@pytest.fixture
def postgres_url(postgres):
    """For tests that are marked `postgres`."""
    return postgres.new_database()


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def database_url(request):
    """An empty database. A test that takes it runs on SQLite and, when selected, PostgreSQL."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
async def database(database_url):
    database = Database(database_url)
    yield database
    await asyncio.to_thread(database.close)


@pytest.fixture
def model_server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def logs(caplog):
    """`logs("fit")` gives the lines with that event that Pleat has logged in this process."""
    caplog.set_level(logging.INFO, "pleat")

    def lines(event=None):
        found = [json.loads(each.message) for each in caplog.records if each.name == "pleat"]
        return [line for line in found if event in (None, line["event"])]

    return lines


@pytest.fixture
async def cleanup():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def serve(cleanup, sqlite_url):
    """Runs services in this process until the test ends: on `sqlite_url`, unless told."""
    return lambda *names, **settings: cleanup.enter_async_context(
        in_process(*names, **{"database_url": sqlite_url, **settings})
    )


@pytest.fixture
def spawn(cleanup, sqlite_url):
    """The same, as a real `pleat serve` process."""
    return lambda *names, **settings: cleanup.enter_async_context(
        as_process(*names, **{"database_url": sqlite_url, **settings})
    )
