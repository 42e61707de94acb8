"""A cache for work on a transcript, which on the next turn is the same bytes with more after."""

import secrets
import threading
from typing import Any, Generic, TypeVar
from weakref import WeakSet

from cachetools import TTLCache
from xxhash import xxh3_128_digest

T = TypeVar("T")
Owner = tuple[str, ...]  # Starts with the tenant and the user.
_SEED = secrets.randbits(64)  # So that nobody can prepare bytes that collide with another's.
_SECONDS = 600
_HALVINGS = 3  # A transcript that has grown over eightfold has little to reuse.


class Prefixes(Generic[T]):
    """Finds the value that was stored for the longest known start of some bytes.

    A value is filed under the hash of its bytes up to the last power of two, so a few look-ups
    find it with no conversation id. It is dropped ten minutes after it was stored. Fewer bytes
    than `shortest` are not cached, as working on them again costs less than a look-up.
    """

    def __init__(self, max_bytes: int, shortest: int = 2048) -> None:
        self._shortest = shortest
        self._entries: TTLCache[tuple[Owner, bytes], tuple[int, bytes, T, int]] = TTLCache(
            max_bytes, _SECONDS, getsizeof=lambda entry: entry[3]
        )
        self._lock = threading.Lock()
        _caches.add(self)

    def get(self, owner: Owner, data: bytes | memoryview) -> tuple[int, T] | None:
        """Return how many of the bytes are known, and the value for them."""
        view = memoryview(data)
        if len(view) < self._shortest:
            return None
        for halvings in range(_HALVINGS + 1):
            key = owner, _hash(view[: _power_of_two(len(view)) >> halvings])
            with self._lock:
                entry = self._entries.get(key)
            if entry and entry[0] <= len(view) and _hash(view[: entry[0]]) == entry[1]:
                return entry[0], entry[2]
        return None

    def put(self, owner: Owner, data: bytes | memoryview, value: T, size: int) -> None:
        """Store a value that takes about `size` bytes of memory."""
        view = memoryview(data)
        if len(view) >= self._shortest and size <= self._entries.maxsize // 4:
            key = owner, _hash(view[: _power_of_two(len(view))])
            entry = len(view), _hash(view), value, size
            with self._lock:
                self._entries[key] = entry

    def forget(self, *start: str) -> None:
        """Drop the values of every owner that starts so."""
        with self._lock:
            for key in [key for key in self._entries if key[0][: len(start)] == start]:
                self._entries.pop(key, None)

    def expire(self) -> None:
        """Drop the values whose time is up, which otherwise wait for the next `put`."""
        with self._lock:
            self._entries.expire()


_caches: WeakSet[Prefixes[Any]] = WeakSet()


def forget(*start: str) -> None:
    """Drop what any cache of this process holds for a tenant, or for a tenant and user."""
    for cache in list(_caches):
        cache.forget(*start)


def expire() -> None:
    """Drop what has run out of time in any cache of this process."""
    for cache in list(_caches):
        cache.expire()


def _hash(data: memoryview) -> bytes:
    return xxh3_128_digest(data, _SEED)


def _power_of_two(length: int) -> int:
    return 1 << length.bit_length() >> 1
