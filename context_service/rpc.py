"""The context service's RPCs, and its wiring."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from context_service import requests
from context_service.engine import Engine
from context_service.metrics import Metrics
from context_service.settings import ContextSettings
from context_service.store import MIGRATIONS, Store
from pleat.context.v1 import context_pb2 as context
from pleat.server.service import Resources, Service


@contextlib.asynccontextmanager
async def open_service(settings: ContextSettings, resources: Resources) -> AsyncIterator[Service]:
    await resources.models.require(settings.compact_model, "context.compact_model")
    await resources.database.migrate(MIGRATIONS, "context")
    store, metrics = Store(resources.database), Metrics(resources.registry)
    engine = Engine(settings, store, resources.models, resources.threads, metrics)
    upkeep = asyncio.create_task(engine.keep_up())
    try:
        descriptor = context.DESCRIPTOR.services_by_name["ContextService"]
        yield Service(descriptor, ContextService(engine), settings.listen)
    finally:
        upkeep.cancel()
        await asyncio.gather(upkeep, return_exceptions=True)


class ContextService:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def Fit(self, request: context.FitRequest) -> context.FitResponse:
        rejection = request.rejection if request.HasField("rejection") else None
        return await self._engine.fit(request.prompt, rejection)

    def Chat(self, request: context.ChatRequest) -> AsyncIterator[context.ChatResponse]:
        return self._engine.chat(request.prompt, request.params_json)

    async def ReportUsage(self, request: context.ReportUsageRequest) -> context.ReportUsageResponse:
        usage = requests.usage(request)
        truncated = await self._engine.report_usage(request.scope, request.fit_token, usage)
        return context.ReportUsageResponse(truncated_by_server=truncated)

    async def ListModels(self, request: context.ListModelsRequest) -> context.ListModelsResponse:
        return context.ListModelsResponse(models=await self._engine.list_models())

    async def GetSummary(self, request: context.GetSummaryRequest) -> context.GetSummaryResponse:
        return context.GetSummaryResponse(summary=await self._engine.summary(request.conversation))

    async def Compact(self, request: context.CompactRequest) -> context.CompactResponse:
        return await self._engine.compact(request.prompt, requests.instructions(request))

    async def Clear(self, request: context.ClearRequest) -> context.ClearResponse:
        return context.ClearResponse(summary=await self._engine.clear(request.conversation))

    async def Forget(self, request: context.ForgetRequest) -> context.ForgetResponse:
        return await self._engine.forget(requests.forget_target(request))

    async def Export(self, request: context.ExportRequest) -> context.ExportResponse:
        return await self._engine.export(request.scope, requests.page_start(request))
