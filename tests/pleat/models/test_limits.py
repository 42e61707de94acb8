"""How a rejection shrinks the next attempt."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pleat.models.calibration import Scale
from pleat.models.interface import Rejection, RejectionKind
from pleat.models.limits import MAX_ATTEMPTS, Attempt, Ceilings, Sent, next_attempt
from pleat.models.tokens import PLAIN, Tally


def after(kind, *, size=10_000, last=None, sent=(), **named):
    sent = Sent(tally=Tally({PLAIN: size}), **{"floor": 1000, "output": 500} | dict(sent))
    rejection = Rejection(RejectionKind(kind), 400, "", **named)
    return next_attempt(last or Attempt(), sent, rejection, Scale())


def test_numbers_that_explain_the_rejection_need_no_guess():
    attempt = after("context_full", window=12_000, prompt_tokens=16_000)
    assert (attempt.window, attempt.ratio, attempt.ceilings) == (12_000, 1.6, Ceilings())


def test_a_guess_keeps_the_floor_and_a_share_of_the_rest():
    attempt = after("context_full")
    assert (attempt.window, attempt.ceilings) == (None, Ceilings(tokens=6400))


def test_a_lower_bound_raises_the_count_and_leaves_no_ceiling():
    attempt = after("context_full", window=11_000, prompt_tokens=10_501, sent={"limited": True})
    assert attempt.ratio > 1.5
    assert attempt.ceilings == Ceilings()


@pytest.mark.parametrize(
    ("named", "ceilings"),
    [
        ({"unit": "messages", "limit": 256}, {"messages": 256}),
        ({"unit": "messages", "limit": 300}, {"messages": 180}),  # The server counts otherwise.
        ({"unit": "images", "limit": 5}, {"images": 5}),
        ({"unit": "images"}, {"images": 6}),
        ({"unit": "bytes", "limit": 20_000, "amount": 80_000}, {"bytes": 9000}),
        ({"unit": "tokens", "limit": 6000, "amount": 10_500}, {"tokens": 4900}),
    ],
)
def test_a_payload_shrinks_in_the_limits_own_unit(named, ceilings):
    sent = {"messages": 300, "images": 10, "bytes": 40_000}
    assert after("payload_too_large", sent=sent, **named).ceilings == Ceilings(**ceilings)


@pytest.mark.parametrize(
    ("kind", "named"),
    [("context_full", {}), ("context_full", {"window": 900}), ("payload_too_large", {})],
)
def test_the_smallest_prompt_is_not_sent_twice(kind, named):
    assert after(kind, size=1000, sent={"output": 100}, **named) is None


def test_a_bad_signature_is_cured_once_and_shrinks_nothing():
    attempt = after("bad_signature")
    assert (attempt.unsigned, attempt.ceilings) == (True, Ceilings())
    assert after("context_full", last=attempt).unsigned
    assert after("bad_signature", last=attempt) is None


@pytest.mark.parametrize(
    ("kind", "forged"),
    [
        (Attempt, {"number": MAX_ATTEMPTS + 1}),
        (Attempt, {"ratio": float("nan")}),
        (Attempt, {"window": 0}),
        (Attempt, {"ceilings": {"tokens": -1}}),
        (Sent, {"tally": {"scripts": {"": -5}}}),
        (Sent, {"tally": {"opaque": 2**62}}),
    ],
)
def test_forged_values_do_not_decode(kind, forged):
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(forged, kind)


counts = st.integers(0, 5000) | st.integers(0, 10**9)
named = st.none() | st.integers(1, 5000) | st.integers(1, 10**13)
rejections = st.builds(
    Rejection,
    st.sampled_from([kind for kind in RejectionKind if Rejection(kind, 400, "").curable]),
    st.just(400),
    st.just(""),
    unit=st.sampled_from(["tokens", "messages", "images", "bytes"]),
    **dict.fromkeys(("window", "prompt_tokens", "max_output", "limit", "amount"), named),
)
sizes = st.builds(
    Sent,
    tally=st.builds(Tally, st.fixed_dictionaries({PLAIN: counts})),
    limited=st.booleans(),
    **dict.fromkeys(("floor", "messages", "images", "bytes", "output"), counts),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.tuples(sizes, rejections), min_size=MAX_ATTEMPTS, max_size=MAX_ATTEMPTS))
def test_any_rejections_end_and_each_attempt_survives_a_fit_token(steps):
    attempt = Attempt()
    for sent, rejection in steps:
        if (attempt := next_attempt(attempt, sent, rejection, Scale())) is None:
            break
        assert msgspec.msgpack.decode(msgspec.msgpack.encode(attempt), type=Attempt) == attempt
    assert attempt is None
