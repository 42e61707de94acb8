"""`pleat gateway`: serves the gateway alone, in front of services that it calls over gRPC."""

import argparse
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from pleat_app.gateway import open_gateway
from pleat_app.process import Running, run_until_stopped
from pleat_app.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has only the settings."""


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    run_until_stopped(_open(settings), settings.log_level)
    return 0


@asynccontextmanager
async def _open(settings: Settings) -> AsyncIterator[Running]:
    async with AsyncExitStack() as stack:
        url = await stack.enter_async_context(open_gateway(settings))
        yield Running({"gateway": url}, stack.aclose)
