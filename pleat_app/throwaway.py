"""Embedded services that keep nothing, for trying Pleat on a saved chat."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pleat.client import Client
from pleat_app import embedded
from pleat_app.settings import Settings


@asynccontextmanager
async def throwaway(settings: Settings) -> AsyncIterator[Client]:
    """Use the models and limits of `settings`, with a temporary database and no tokens."""
    with tempfile.TemporaryDirectory(prefix="pleat-") as folder:
        private = Settings(
            database_url=f"sqlite:///{folder}/pleat.db",
            limits=settings.limits,
            models=settings.models,
            context=settings.context.model_copy(update={"background_folds": False}),
            distill=settings.distill,
        )
        async with embedded(private) as client:
            yield client
