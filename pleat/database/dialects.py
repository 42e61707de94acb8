"""How SQLite and PostgreSQL differ in connections, transactions, locks and errors.

Both engines run in autocommit and transactions are begun by hand, since the drivers' own are
wrong for us: SQLite's opens none for a SELECT, and PostgreSQL's adds two round trips to one.
"""

import contextlib
import os
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Double, Engine, Table, create_engine, event
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from pleat.database.scrubber import Scrubber


class Now(FunctionElement[float]):
    """The database's clock, in seconds since 1970."""

    type = Double()
    inherit_cache = True


@compiles(Now)
def _now(_: Now, compiler: Any, **__: object) -> str:
    if compiler.dialect.name == "sqlite":
        return "((julianday('now') - 2440587.5) * 86400)"
    return "date_part('epoch', clock_timestamp())"


def insert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """Return an INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    if connection.dialect.name == "sqlite":
        return sqlite.insert(table)
    return postgresql.insert(table)


def lock(connection: Connection, name: bytes) -> None:
    """Wait for an exclusive lock, which lasts until the write ends.

    SQLite needs no locks, since it runs one write at a time.
    """
    if connection.dialect.name != "sqlite":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_lock_id(name)})").close()


def try_shared_locks(connection: Connection, names: list[bytes]) -> bool:
    """Take shared locks until the write ends. Return False if `lock` holds or awaits any."""
    if connection.dialect.name == "sqlite":
        return True
    calls = ", ".join(f"pg_try_advisory_xact_lock_shared({_lock_id(name)})" for name in names)
    return all(connection.exec_driver_sql(f"SELECT {calls}").one())


def _lock_id(name: bytes) -> int:
    return int.from_bytes(name[:8], signed=True)


def _engine(url: URL, connections: int, **connect_args: object) -> Engine:
    return create_engine(
        url,
        isolation_level="AUTOCOMMIT",
        hide_parameters=True,
        pool_size=connections,
        max_overflow=0,
        connect_args=connect_args,
    )


class Sqlite:
    def __init__(self, url: URL) -> None:
        path = Path(url.database or "").expanduser().absolute()
        # SQLite gives its other files this one's mode, and reports a path that cannot be used.
        with contextlib.suppress(OSError):
            path.touch(mode=0o600, exist_ok=False)
        url = url.set(database=str(path))
        self.readers = ThreadPoolExecutor(4, "database-read")
        self.writers = ThreadPoolExecutor(1, "database-write")  # A queue is fairer than its lock.
        self.bulk_writers = self.writers
        self.engine = _engine(url, 6, timeout=1)
        # For the event loop, which never waits.
        self.inline = _engine(url, 1, timeout=0)
        self.scrubber = Scrubber(self.engine, path)
        event.listen(self.engine, "connect", self._configure)

    @staticmethod
    def _configure(driver: sqlite3.Connection, _: object) -> None:
        driver.executescript(
            "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA synchronous = FULL"
        )

    def begin_read(self, seconds: float) -> str:
        return "BEGIN"

    def begin_write(self, seconds: float) -> str:
        return "BEGIN IMMEDIATE"

    def begin_migration(self, connection: Connection) -> None:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def interrupt(self, driver: Any) -> None:
        driver.interrupt()

    def is_transient(self, error: DBAPIError) -> bool:
        return self._code(error) == sqlite3.SQLITE_BUSY

    def is_outage(self, error: DBAPIError) -> bool:
        ours = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH)
        return self._code(error) not in ours

    @staticmethod
    def _code(error: DBAPIError) -> int:
        return int(getattr(error.orig, "sqlite_errorcode", sqlite3.SQLITE_ERROR)) & 0xFF


class Postgres:
    inline = None
    scrubber = None  # When dead rows and old logs go is up to the server's own settings.

    def __init__(self, url: URL) -> None:
        # Separate threads, so that no read waits behind a write, and no write behind a Forget.
        self.readers = ThreadPoolExecutor(4, "database-read")
        self.writers = ThreadPoolExecutor(4, "database-write")
        self.bulk_writers = ThreadPoolExecutor(2, "database-bulk")
        defaults = {"connect_timeout": "3", "application_name": "pleat", "client_encoding": "utf8"}
        url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})
        # A prepared statement belongs to one server connection, and PgBouncer swaps those.
        self.engine = _engine(url, 10, prepare_threshold=None)

    def begin_read(self, seconds: float) -> str:
        return f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {self._limits(seconds)}"

    def begin_write(self, seconds: float) -> str:
        return f"BEGIN ISOLATION LEVEL READ COMMITTED; {self._limits(seconds)}"

    @staticmethod
    def _limits(seconds: float) -> str:
        """Make the server time out with us, so that a replica that vanishes leaves no lock."""
        limit = int(seconds * 1000)
        return (
            f"SET LOCAL statement_timeout = {limit}; "
            f"SET LOCAL idle_in_transaction_session_timeout = {limit}"
        )

    def begin_migration(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN ISOLATION LEVEL READ COMMITTED")
        lock(connection, b"pleat")

    def interrupt(self, driver: Any) -> None:
        """Cut the socket: a server that hangs would not answer a request to cancel either."""
        with contextlib.suppress(Exception), socket.socket(fileno=os.dup(driver.fileno())) as line:
            line.shutdown(socket.SHUT_RDWR)

    def is_transient(self, error: DBAPIError) -> bool:
        """Tell whether a pooled connection died while idle, or the write met a deadlock."""
        return error.connection_invalidated or self._state(error) == "40P01"

    def is_outage(self, error: DBAPIError) -> bool:
        read_only = self._state(error) == "25006"  # A standby, in the middle of a failover.
        return read_only or isinstance(error, OperationalError | InterfaceError)

    @staticmethod
    def _state(error: DBAPIError) -> str | None:
        return getattr(error.orig, "sqlstate", None)
