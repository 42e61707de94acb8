import pytest
from prometheus_client import CollectorRegistry

from pleat.database import Database
from pleat.models.registry import open_models
from pleat.models.settings import ModelSettings
from pleat.threads import Threads


@pytest.fixture
def registry():
    return CollectorRegistry()


@pytest.fixture
def open_all(cleanup, sqlite_url):
    """Opens `Models` as a replica would. All of one test's share a database."""

    async def open_all(sections, registry=None, url=sqlite_url):
        database = Database(url)
        cleanup.callback(database.close)
        settings = {name: ModelSettings(**section) for name, section in sections.items()}
        opening = open_models(settings, database, registry or CollectorRegistry(), Threads())
        return await cleanup.enter_async_context(opening)

    return open_all


@pytest.fixture
def open_one(open_all):
    async def open_one(section, **options):
        return await (await open_all({"main": section}, **options)).get("main")

    return open_one
