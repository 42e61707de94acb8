"""Puts the context service together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from context_service.folds import Folds
from context_service.metrics import Metrics
from context_service.servicer import ContextServicer
from context_service.settings import ContextSettings
from context_service.store import MIGRATIONS, Store
from pleat.context.v1 import context_pb2 as context
from pleat.errors import PleatError, StartError
from pleat.server.service import Resources, Service


@asynccontextmanager
async def open_service(settings: ContextSettings, resources: Resources) -> AsyncIterator[Service]:
    models = resources.models
    if settings.compact_model:
        try:
            await models.get(settings.compact_model)
        except PleatError as error:
            raise StartError(f"context.compact_model: {error}") from None
    await resources.database.migrate(MIGRATIONS, "context")
    metrics = Metrics(resources.registry)
    folds = Folds(settings, models, metrics)
    servicer = ContextServicer(settings, Store(resources.database), models, folds, metrics)
    try:
        yield Service(
            context.DESCRIPTOR.services_by_name["ContextService"], servicer, settings.listen
        )
    finally:
        await folds.close()
