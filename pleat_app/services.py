"""Wires the database, the models and the services together."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.resources import files
from pathlib import Path

from prometheus_client import CollectorRegistry

from context_service.rpc import open_service as open_context
from distill_service.rpc import open_service as open_distill
from pleat.database import MIGRATIONS, Database
from pleat.models.registry import open_models
from pleat.server.access import Access
from pleat.server.calls import Calls
from pleat.server.service import Resources
from pleat.threads import Threads
from pleat_app.settings import SERVICES, Settings

_TABLES = {
    "database": "pleat.database",
    "models": "pleat.models",
    "context": "context_service",
    "distill": "distill_service",
}


@asynccontextmanager
async def open_services(
    settings: Settings,
    access: Access,
    names: Collection[str] = SERVICES,
    registry: CollectorRegistry | None = None,
) -> AsyncIterator[Calls]:
    """Run the named services until the block ends. Nothing listens yet."""
    registry = registry or CollectorRegistry()
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        database = Database(settings.database_url)
        stack.push_async_callback(asyncio.to_thread, database.close)
        # Any newer set of tables stops the start before another set is migrated.
        for name in ("database", "models", *names):
            await database.check(Path(str(files(_TABLES[name]))) / "migrations", name)
        await database.migrate(MIGRATIONS, "database")
        threads = Threads()
        models = await enter(open_models(settings.models, database, registry, threads))
        resources = Resources(database, models, registry, threads)
        services = {}
        if "context" in names:
            services["context"] = await enter(open_context(settings.context, resources))
        if "distill" in names:
            services["distill"] = await enter(open_distill(settings.distill, resources))
        tracing = None
        if settings.otlp_endpoint:
            from pleat.server.tracing import Tracing

            tracing = Tracing(settings.otlp_endpoint)
            stack.push_async_callback(asyncio.to_thread, tracing.close)
        yield Calls(services, access, settings.limits, registry, tracing)
