"""A bounded cache for the hot path, where each lookup is one of thousands in a call."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Cache(Generic[K, V]):
    """Keeps what was used in this generation or the last. Safe to share between threads.

    A hit is one dict lookup, several times cheaper than an LRU cache behind a lock.
    """

    def __init__(self, generation: int) -> None:
        self._generation = generation
        self._new: dict[K, V] = {}
        self._old: dict[K, V] = {}

    def get(self, key: K) -> V | None:
        value = self._new.get(key)
        if value is None and (value := self._old.get(key)) is not None:
            self.put(key, value)
        return value

    def put(self, key: K, value: V) -> V:
        if len(self._new) >= self._generation:
            self._old, self._new = self._new, {}
        self._new[key] = value
        return value
