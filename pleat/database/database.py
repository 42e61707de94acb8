"""Runs functions of a connection in threads, in bounded time."""

import asyncio
import contextlib
import functools
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, Select, make_url
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError

from pleat.config.database_url import checked_url, without_password
from pleat.database.dialects import Postgres, Sqlite
from pleat.database.revisions import Migrations
from pleat.errors import PleatError, Reason, StartError
from pleat.logs import log

T = TypeVar("T")
Row = tuple[Any, ...]
BULK_SECONDS = 600.0


class Database:
    """Runs each function that it is given on a connection to SQLite or PostgreSQL.

    It may run a function again, so a function must change nothing but the database. A call fails
    as `STORE_UNAVAILABLE` after `seconds`. A write that has begun goes on if its caller leaves.
    """

    def __init__(self, url: str, seconds: float = 10.0) -> None:
        parsed = make_url(checked_url(url))
        self._dialect = Sqlite(parsed) if parsed.drivername == "sqlite" else Postgres(parsed)
        self._name = without_password(url)
        self._seconds = seconds
        self._inline: Connection | None = None

    def close(self) -> None:
        for threads in (self._dialect.readers, self._dialect.writers, self._dialect.bulk_writers):
            threads.shutdown(cancel_futures=True)
        if self._dialect.scrubber:
            self._dialect.scrubber.close()
        if self._inline:
            self._inline.close()
        if self._dialect.inline:
            self._dialect.inline.dispose()
        self._dialect.engine.dispose()

    async def check(self, folder: Path, name: str) -> None:
        """Raise `StartError` if `migrate` would, and change nothing."""
        with self._starting():
            await self.read(Migrations(folder, name).pending)

    async def migrate(self, folder: Path, name: str) -> None:
        """Run the folder's revisions in one transaction. Processes take turns."""

        def run(connection: Connection) -> None:
            self._dialect.begin_migration(connection)
            Migrations(folder, name).run(connection)

        await self.check(folder, name)  # Even beginning changes a SQLite file's header.
        with self._starting():
            await self._run(self._dialect.writers, None, run, BULK_SECONDS)

    async def peek(self, fn: Callable[[Connection], T]) -> T:
        """Run one small indexed read, with no transaction and, on SQLite, no thread.

        `fn` must finish with its result: an open cursor would hide new writes from later peeks.
        """
        if self._dialect.inline:
            with contextlib.suppress(DBAPIError):  # The thread below waits, or reports it.
                self._inline = self._inline or self._dialect.inline.connect()
                return fn(self._inline)
        return await self._run(self._dialect.readers, None, fn, self._seconds)

    async def peek_row(self, query: Select[*tuple[Any, ...]], **values: object) -> Row | None:
        """Peek at the first row of a constant query, with `values` for its `bindparam`s.

        On SQLite this bypasses SQLAlchemy, which takes longer than the read itself. So nothing is
        converted: use only text, bytes and numbers.
        """
        if self._inline:
            sql, constants = _for_sqlite(query)
            driver: Any = self._inline.connection.driver_connection
            with contextlib.suppress(sqlite3.Error):
                return next(iter(driver.execute(sql, constants | values).fetchall()), None)
        row = await self.peek(lambda connection: connection.execute(query, values).first())
        return None if row is None else tuple(row)

    async def read(self, fn: Callable[[Connection], T]) -> T:
        """Run reads that all see one snapshot."""
        begin = self._dialect.begin_read(self._seconds)
        return await self._run(self._dialect.readers, begin, fn, self._seconds)

    async def write(self, fn: Callable[[Connection], T], *, bulk: bool = False) -> T:
        """Run one durable transaction. `bulk` gives it minutes, as deleting a tenant may need."""
        seconds = BULK_SECONDS if bulk else self._seconds
        threads = self._dialect.bulk_writers if bulk else self._dialect.writers
        return await self._run(threads, self._dialect.begin_write(seconds), fn, seconds)

    async def scrub(self) -> None:
        """Erase deleted text from SQLite's files."""
        if self._dialect.scrubber:
            scrub = functools.partial(self._dialect.scrubber.scrub, deleted_at=time.monotonic())
            await self._run(self._dialect.writers, None, scrub, self._seconds)

    async def _run(
        self,
        threads: ThreadPoolExecutor,
        begin: str | None,
        fn: Callable[[Connection], T],
        seconds: float,
    ) -> T:
        job = _Job(self._dialect)
        future = threads.submit(job.run, begin, fn)
        # Apart from the wait below, since a thread can hang on after its caller has left.
        stopper = asyncio.get_running_loop().call_later(seconds, job.stop)
        try:
            async with asyncio.timeout_at(stopper.when()):
                return await asyncio.wrap_future(future)
        except TimeoutError:
            raise _unavailable(f"no answer in {seconds:g} s") from None
        finally:
            if future.done():
                stopper.cancel()

    @contextlib.contextmanager
    def _starting(self) -> Iterator[None]:
        try:
            yield
        except (_Unavailable, DBAPIError) as error:
            cause = error.cause if isinstance(error, _Unavailable) else error.args[0]
            raise StartError(f"database_url: cannot use {self._name}: {cause}") from None


@functools.lru_cache(maxsize=64)
def _for_sqlite(query: Select[*tuple[Any, ...]]) -> tuple[str, dict[str, Any]]:
    compiled = query.compile(dialect=sqlite.dialect(paramstyle="named"))
    return str(compiled), dict(compiled.params)


class _Job:
    """One function's run in a thread, which the event loop can stop."""

    def __init__(self, dialect: Sqlite | Postgres) -> None:
        self._dialect = dialect
        self._lock = threading.Lock()
        self._driver: Any = None
        self._stopped = False

    def run(self, begin: str | None, fn: Callable[[Connection], T]) -> T:
        while True:
            committing = False
            try:
                with self._dialect.engine.connect() as connection, self._stoppable(connection):
                    if begin:
                        connection.exec_driver_sql(begin)
                    result = fn(connection)
                    if self._stopped:
                        raise TimeoutError
                    committing = True  # If that fails it may still have happened: no second run.
                    connection.commit()
                    return result
            except DBAPIError as error:
                if committing or self._stopped or not self._dialect.is_transient(error):
                    raise self._translated(error) from None
            time.sleep(0.01)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._driver:
                self._dialect.interrupt(self._driver)

    @contextlib.contextmanager
    def _stoppable(self, connection: Connection) -> Iterator[None]:
        with self._lock:
            if self._stopped:
                raise TimeoutError
            self._driver = connection.connection.driver_connection
        try:
            yield
        finally:
            with self._lock:
                self._driver = None

    def _translated(self, error: DBAPIError) -> Exception:
        # What a driver says about a statement may quote its values.
        cause = str(error.orig).partition("\n")[0]
        if error.statement and not getattr(error.orig, "sqlite_errorcode", None):
            cause = type(error.orig).__name__
        if self._dialect.is_outage(error):
            return _unavailable(cause)
        error.args = (cause,)
        return error


class _Unavailable(PleatError):
    def __init__(self, cause: str) -> None:
        super().__init__(Reason.STORE_UNAVAILABLE, "The database is unavailable. Try again.")
        self.cause = cause


def _unavailable(cause: str) -> _Unavailable:
    log.warning("database_unavailable", cause=cause)
    return _Unavailable(cause)
