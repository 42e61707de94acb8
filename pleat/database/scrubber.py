"""Erases deleted text from SQLite's files.

`secure_delete` zeroes a deleted row, and a truncating checkpoint empties the log. But a row that
once moved between pages may have left a copy in a page's unused space, and only rebuilding the
file removes that. Writes wait for a rebuild, so a large file's is put off and shared.
"""

import sqlite3
import threading
import time
from pathlib import Path

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError, OperationalError

from pleat.logs import log

SMALL_BYTES = 16 << 20  # Rebuilt in about a tenth of a second.
DELAY_SECONDS = 600.0


class Scrubber:
    def __init__(self, engine: Engine, path: Path) -> None:
        self._engine = engine
        self._path = path
        self._rebuilt = 0.0
        self._timer: threading.Timer | None = None

    def scrub(self, connection: Connection, deleted_at: float) -> None:
        if self._rebuilt > deleted_at:
            return
        if self._path.stat().st_size <= SMALL_BYTES:
            self._rebuild(connection)
        else:
            self._put_off()
            _empty_log(connection)

    def close(self) -> None:
        if timer := self._timer:
            timer.cancel()
            self._rebuild_late()

    def _put_off(self) -> None:
        if self._timer is None:
            self._timer = threading.Timer(DELAY_SECONDS, self._rebuild_late)
            self._timer.daemon = True
            self._timer.start()

    def _rebuild_late(self) -> None:
        self._timer = None
        try:
            with self._engine.connect() as connection:
                self._rebuild(connection)
        except DBAPIError as error:
            log.warning("database_rebuild_failed", cause=str(error.orig))
            self._put_off()

    def _rebuild(self, connection: Connection) -> None:
        started = time.monotonic()
        connection.exec_driver_sql("VACUUM")
        _empty_log(connection)
        self._rebuilt = started


def _empty_log(connection: Connection) -> None:
    if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
        busy = sqlite3.OperationalError("database is locked")  # It answers this, not raises it.
        busy.sqlite_errorcode = sqlite3.SQLITE_BUSY
        raise OperationalError(None, None, busy)
