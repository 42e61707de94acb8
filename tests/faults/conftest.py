"""Faults, against real `pleat serve` processes."""

import pytest

from tests.support.chats import gist
from tests.support.lockers import proposing


@pytest.fixture
def models(model_server):
    """`m` chats, `summariser` folds, and `utility_model` proposes."""
    model_server.model("summariser", default=gist)
    model_server.model("utility_model", default=proposing)
    return {name: model_server.settings(name) for name in ("m", "summariser", "utility_model")}


@pytest.fixture
def replica(spawn, models):
    context = {"compact_model": "summariser", "background_folds": False}
    return lambda database_url, *names: spawn(
        *names, database_url=database_url, models=models, context=context
    )
