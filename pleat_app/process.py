"""What a process that only serves sets up for itself: its log, its limits and its signals."""

import asyncio
import contextlib
import gc
import logging
import resource
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import prometheus_client
import uvloop

from pleat.logs import log, logger


class Running(NamedTuple):
    """Where the process listens, by name, and how to let its open calls finish."""

    addresses: dict[str, str]
    drain: Callable[[], Awaitable[object]]


def run_until_stopped(opening: contextlib.AbstractAsyncContextManager[Running], level: str) -> None:
    """Serve until SIGTERM or SIGINT, then drain. A second signal cuts the calls still open."""
    configure_logs(level)
    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    sys.setswitchinterval(0.001)  # How long a busy thread keeps the event loop waiting.
    # Each stream holds a socket, and the usual soft limit is 1,024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    uvloop.run(_serve(opening))


def configure_logs(level: str) -> None:
    """Write Pleat's lines to standard error, and keep libraries' words out of them."""
    logging.basicConfig(level=logging.WARNING, handlers=[_Libraries()], force=True)
    logging.captureWarnings(True)
    logger.setLevel(level.upper())
    logger.handlers, logger.propagate = [logging.StreamHandler()], False


async def _serve(opening: contextlib.AbstractAsyncContextManager[Running]) -> None:
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGHUP, _ignore_hangup)
    async with opening as running:
        signals: asyncio.Queue[None] = asyncio.Queue()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, signals.put_nowait, None)
        gc.freeze()  # A full collection would otherwise walk every module, and stall all streams.
        log.info("ready", **running.addresses)
        await signals.get()
        log.info("stopping")
        drained = asyncio.ensure_future(running.drain())
        hurried = asyncio.create_task(signals.get())
        hurried.add_done_callback(lambda _: drained.cancel())
        await asyncio.wait([drained])
    log.info("stopped")


def _ignore_hangup() -> None:
    log.warning("signal_ignored", signal="SIGHUP", hint="Restart Pleat to read new settings.")


class _Libraries(logging.Handler):
    """Says where a library complained, but not in what words: they may quote a request."""

    def emit(self, record: logging.LogRecord) -> None:
        write = log.error if record.levelno >= logging.ERROR else log.warning
        write(
            "library_warning",
            logger=record.name,
            source=f"{record.module}:{record.lineno} {record.funcName}",
            exc_info=record.exc_info and record.exc_info[1],
        )
