"""The settings, and the wiring that turns them into running services."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pleat_app.settings import Settings, load_settings

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

    from pleat.client import Client


@asynccontextmanager
async def embedded(
    config_path: str | os.PathLike[str] | Settings | None = None,
    *,
    token: str = "",
    registry: "CollectorRegistry | None" = None,
) -> AsyncIterator["Client"]:
    """Run both services in this process and event loop, and give a `Client` for them.

    The settings are read as `pleat serve` reads them, unless a `Settings` is given. No port is
    opened, and the same tokens and limits apply. Metrics go to `registry`, and log lines to the
    standard logger `pleat`. A fault in the set-up raises `StartError`.
    """
    # Imported here, so that `pleat --help` and reading the settings stay quick.
    from pleat.client import Client
    from pleat.server.access import Access
    from pleat.server.in_process import InProcess
    from pleat_app.services import open_services

    if isinstance(config_path, Settings):
        settings = config_path
    else:
        settings = load_settings(None if config_path is None else Path(config_path), os.environ)
    async with (
        open_services(settings, Access(settings), registry=registry) as calls,
        Client(token=token, transport=InProcess(calls)) as client,
    ):
        yield client
