"""The cache of work on a transcript's first bytes."""

import random

from pleat.formats import prefixes
from pleat.formats.prefixes import Prefixes

ANA = ("shop", "ana")


def test_a_value_is_found_only_for_bytes_that_start_with_its_own():
    rng = random.Random(1)
    for _ in range(200):
        cache, known = Prefixes(1000, shortest=0), rng.randbytes(rng.randint(1, 3000))
        cache.put(ANA, known, "value", 1)
        longer = known + rng.randbytes(rng.randint(0, 3 * len(known)))
        assert cache.get(ANA, longer) == (len(known), "value")
        assert cache.get(("shop", "bo"), longer) is None
        assert cache.get(ANA, known[:-1]) is None
        edited = bytearray(longer)
        edited[rng.randrange(len(known))] ^= 1
        assert cache.get(ANA, bytes(edited)) is None


def test_it_holds_no_more_than_its_size():
    cache = Prefixes(1000, shortest=0)
    for number in range(100):
        cache.put(ANA, b"%04d" % number, number, 100)
    assert sum(cache.get(ANA, b"%04d" % number) is not None for number in range(100)) == 10


def test_forgetting_reaches_every_cache_and_no_other_owner():
    caches, owners = (
        [Prefixes(1000, shortest=0), Prefixes(1000, shortest=0)],
        [(*ANA, "more"), ("shop", "bo"), ("b", "ana")],
    )

    def left():
        return [[bool(cache.get(owner, b"text")) for owner in owners] for cache in caches]

    for cache in caches:
        for owner in owners:
            cache.put(owner, b"text", 1, 1)
    prefixes.forget(*ANA)
    assert left() == [[False, True, True]] * 2
    prefixes.forget("shop")
    assert left() == [[False, False, True]] * 2
