"""Logs are JSON lines on standard error. They hold ids and counts, never text or keys."""

import logging
import sys
import traceback
from collections.abc import Sequence

import msgspec
import structlog
from structlog.typing import EventDict, Processor

from pleat.logs import logger

_encode = msgspec.json.Encoder(enc_hook=lambda value: type(value).__name__).encode


def configure_logs(level: str, extra: Sequence[Processor] = ()) -> None:
    structlog.configure(
        processors=[
            _describe_exception,
            *extra,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso", key="at"),
            lambda _logger, _level, event: _encode({"event": event.pop("event"), **event}),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.BytesLoggerFactory(sys.stderr.buffer),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_Libraries()], force=True)
    logging.captureWarnings(True)
    logger.setLevel(level.upper())
    logger.handlers, logger.propagate = [logging.StreamHandler()], False


def describe(error: BaseException) -> list[dict[str, object]]:
    """An exception and its causes, as types and frames: a message may quote anything."""
    chain: list[dict[str, object]] = []
    cause: BaseException | None = error
    while cause is not None and len(chain) < 5:
        frames = [
            f"{frame.f_globals.get('__name__')}:{line} {frame.f_code.co_qualname}"
            for frame, line in traceback.walk_tb(cause.__traceback__)
        ]
        chain.append({"type": type(cause).__name__, "frames": frames[-30:]})
        if isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        else:
            cause = cause.__cause__ or cause.__context__
    return chain


def _describe_exception(_logger: object, _level: str, event: EventDict) -> EventDict:
    if given := event.pop("exc_info", None):
        error = given if isinstance(given, BaseException) else sys.exception()
        if error is not None:
            event["exception"] = describe(error)
    return event


class _Libraries(logging.Handler):
    """Says where a library complained, but not in what words: they may quote a request."""

    def emit(self, record: logging.LogRecord) -> None:
        structlog.get_logger().log(
            logging.ERROR if record.levelno >= logging.ERROR else logging.WARNING,
            "library_warning",
            logger=record.name,
            source=f"{record.module}:{record.lineno} {record.funcName}",
            exc_info=record.exc_info and record.exc_info[1],
        )
