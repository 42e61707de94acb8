"""`SyncClient`: the methods of `Client`, for code that has no event loop.

Those methods await nothing but their transport. The transport here blocks and never suspends, so
each coroutine runs to its end in one step, in the caller's own thread.
"""

import functools
import os
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import grpc
from google.protobuf.message import Message

from pleat.client.client import BaseClient, Client
from pleat.client.transport import Grpc, Metadata, read_failure

_P = ParamSpec("_P")
_T = TypeVar("_T")


class _BlockingGrpc(Grpc):
    _library = grpc
    _place = staticmethod(os.getpid)  # A forked worker opens its own channels.

    async def call(self, request: Message, metadata: Metadata, seconds: float | None) -> Any:
        try:
            return self._start(request, metadata, seconds)
        except grpc.RpcError as error:
            raise read_failure(error) from None

    async def stream(
        self, request: Message, metadata: Metadata, seconds: float | None
    ) -> AsyncGenerator[Any, None]:
        call = self._start(request, metadata, seconds)
        try:
            for response in call:
                yield response
        except grpc.RpcError as error:
            raise read_failure(error) from None
        finally:
            call.cancel()

    async def offload(self, work: Callable[[], object]) -> None:
        work()

    async def close(self) -> None:
        for channel in self._detach():
            channel.close()


def _finish(coroutine: Coroutine[Any, Any, _T]) -> _T:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: _T = stop.value
        return result
    raise RuntimeError("SyncClient needs a transport that blocks")


def _blocking(
    method: Callable[Concatenate[Client, _P], Coroutine[Any, Any, _T]],
) -> Callable[Concatenate["SyncClient", _P], _T]:
    @functools.wraps(method)
    def call(self: "SyncClient", /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return _finish(method(self._as_async(), *args, **kwargs))

    return call


def _iterating(
    method: Callable[Concatenate[Client, _P], AsyncGenerator[_T, None]],
) -> Callable[Concatenate["SyncClient", _P], Generator[_T, None, None]]:
    @functools.wraps(method)
    def iterate(
        self: "SyncClient", /, *args: _P.args, **kwargs: _P.kwargs
    ) -> Generator[_T, None, None]:
        events = method(self._as_async(), *args, **kwargs)
        try:
            while True:
                yield _finish(events.asend(None))
        except StopAsyncIteration:
            return
        finally:
            _finish(events.aclose())

    return iterate


class SyncClient(BaseClient):
    """Calls both services from blocking code, with the arguments and methods of `Client`.

    Make one, share it between threads, and close it with `with`. It may be made before a server
    forks its workers.
    """

    _connect = _BlockingGrpc

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _as_async(self) -> Client:
        client = object.__new__(Client)
        client.__dict__ = self.__dict__
        return client

    chat = _iterating(Client.chat)
    stream = _iterating(Client.stream)
    close = _blocking(Client.close)
    call = _blocking(Client.call)
    reply = _blocking(Client.reply)
    fit = _blocking(Client.fit)
    report_usage = _blocking(Client.report_usage)
    list_models = _blocking(Client.list_models)
    get_summary = _blocking(Client.get_summary)
    compact = _blocking(Client.compact)
    clear = _blocking(Client.clear)
    export_context = _blocking(Client.export_context)
    forget_context = _blocking(Client.forget_context)
    distill = _blocking(Client.distill)
    propose = _blocking(Client.propose)
    list_proposals = _blocking(Client.list_proposals)
    get_proposal = _blocking(Client.get_proposal)
    resolve_proposal = _blocking(Client.resolve_proposal)
    list_facts = _blocking(Client.list_facts)
    add_facts = _blocking(Client.add_facts)
    update_fact = _blocking(Client.update_fact)
    export_facts = _blocking(Client.export_facts)
    forget_facts = _blocking(Client.forget_facts)
