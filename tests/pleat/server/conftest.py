"""The runtime alone, serving a stand-in for the context service."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from prometheus_client import CollectorRegistry

from pleat.client import Client
from pleat.context.v1 import context_pb2 as pb
from pleat.server.access import Access
from pleat.server.calls import Calls
from pleat.server.in_process import InProcess
from pleat.server.server import Server
from pleat.server.service import Service
from pleat.server.settings import ServerSettings
from pleat.server.tracing import Tracing
from tests.support.services import Running


class Servicer:
    """`Chat` sends one delta, waits for `release`, and sends another. `error` is raised."""

    def __init__(self):
        self.error = None
        self.release = asyncio.Event()
        self.streams = 0

    async def Fit(self, request):
        if self.error:
            raise self.error
        return pb.FitResponse(messages=request.prompt.conversation.messages)

    async def Chat(self, request):
        self.streams += 1
        try:
            yield pb.ChatResponse(delta=pb.Delta(text="one"))
            await self.release.wait()
            if self.error:
                raise self.error
            yield pb.ChatResponse(delta=pb.Delta(text="two"))
        finally:
            self.streams -= 1

    async def Forget(self, request):
        return pb.ForgetResponse()

    ReportUsage = ListModels = GetSummary = Compact = Clear = Forget


@asynccontextmanager
async def serving(listen="127.0.0.1:0", metrics="127.0.0.1:0", **settings):
    running = Running()
    running.servicer = Servicer()
    checked = ServerSettings(**settings)
    access = Access(checked)
    running.server = Server(checked, access, {"context": listen, "metrics": metrics})
    service = Service(
        pb.DESCRIPTOR.services_by_name["ContextService"],
        running.servicer,
        listen,
        review_methods=frozenset({"Compact"}),
        shared_methods=frozenset({"GetSummary"}),
    )
    tracing = checked.otlp_endpoint and Tracing(checked.otlp_endpoint)
    calls = Calls({"context": service}, access, checked.limits, CollectorRegistry(), tracing)
    running.embedded = Client(transport=InProcess(calls))
    async with (
        running.server.open(calls) as addresses,
        AsyncExitStack() as stack,
    ):
        await running.connect(addresses, stack)
        yield running


@pytest.fixture
def runtime(cleanup):
    return lambda **settings: cleanup.enter_async_context(serving(**settings))
