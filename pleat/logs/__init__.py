"""Pleat's log: lines of JSON that hold ids and counts, never text or keys.

The lines go to the standard logger `pleat`, so a host that embeds Pleat decides where they end up.
"""

import logging
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import msgspec

Line = dict[str, Any]

logger = logging.getLogger("pleat")
annotate: ContextVar[Callable[[Line], None] | None] = ContextVar("annotate", default=None)
"""Set while a call runs. It adds the call's request id and trace id to each line."""

_encode = msgspec.json.Encoder(enc_hook=lambda value: type(value).__name__).encode


class _Log:
    """`log.info("fit", tokens=12)` writes one line. `exc_info=error` adds the error's frames."""

    def info(self, event: str, /, **fields: object) -> None:
        _write(logging.INFO, event, fields)

    def warning(self, event: str, /, **fields: object) -> None:
        _write(logging.WARNING, event, fields)

    def error(self, event: str, /, **fields: object) -> None:
        _write(logging.ERROR, event, fields)


log = _Log()


def _write(level: int, event: str, fields: Line) -> None:
    if not logger.isEnabledFor(level):
        return
    line = {"event": event, **fields}
    if error := line.pop("exc_info", None):
        line["exception"] = _describe(error)
    if add := annotate.get():
        add(line)
    line["level"] = logging.getLevelName(level).lower()
    line["at"] = datetime.now(UTC)
    logger.log(level, _encode(line).decode())


def _describe(error: BaseException | None) -> list[Line]:
    """List an exception and its causes as types and frames. A message may quote anything."""
    chain: list[Line] = []
    while error is not None and len(chain) < 5:
        frames = [
            f"{frame.f_globals.get('__name__')}:{line} {frame.f_code.co_qualname}"
            for frame, line in traceback.walk_tb(error.__traceback__)
        ]
        chain.append({"type": type(error).__name__, "frames": frames[-30:]})
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        else:
            error = error.__cause__ or error.__context__
    return chain
