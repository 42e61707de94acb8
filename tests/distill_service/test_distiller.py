import json
import subprocess
import sys
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distill_service import Distiller, Proposal, UnusableAnswer
from tests.support.shared import shared_lines

GOOD = {"name": "size", "value": "M"}


def distill(answer, message_count=10, max_proposals=10):
    return Distiller(lambda *_, **__: answer).distill("?", message_count, max_proposals)


def drops(answer, **limits):
    return {reason: n for reason, n in distill(answer, **limits).dropped.items() if n}


def outcome(vector):
    try:
        result = distill(vector["answer"], vector["message_count"], vector["max_proposals"])
    except UnusableAnswer:
        return None
    kept = [{k: v for k, v in asdict(p).items() if v is not None} for p in result.proposals]
    return {"proposals": kept, "dropped": result.dropped}


def test_it_agrees_with_the_original_on_every_vector():
    vectors = shared_lines("cases/distiller_vectors.jsonl")
    expected = {v["id"]: v["expect"] if "proposals" in v["expect"] else None for v in vectors}
    assert {vector["id"]: outcome(vector) for vector in vectors} == expected


def test_the_model_is_asked_once_at_temperature_zero():
    asked = []

    def ask(prompt, **options):
        asked.append((prompt, options))
        return json.dumps([GOOD | {"confidence": 1, "turns": [2]}])

    assert Distiller(ask).distill("Facts?", 3).proposals == [Proposal("size", "M", 1, [2])]
    assert asked == [("Facts?", {"model": "utility_model", "temperature": 0})]


@pytest.mark.parametrize(
    ("item", "reason"),
    [
        ("text", "schema"),
        ({"name": 1, "why": "", "turns": 5}, "unknown_key"),
        ({"name": 1, "turns": [10]}, "bad_turns"),
        (GOOD | {"turns": [1.0]}, "bad_turns"),
        (GOOD | {"turns": [True]}, "bad_turns"),
        (GOOD | {"turns": [0] * 21}, "bad_turns"),
        (GOOD | {"turns": None}, "schema"),
        (GOOD | {"confidence": True}, "schema"),
        (GOOD | {"value": "\ud800"}, "schema"),
        (GOOD | {"name": "é" * 121, "confidence": 2}, "oversized"),
        (GOOD | {"value": "😀" * 501}, "oversized"),
        (GOOD | {"confidence": 1.01}, "schema"),
    ],
)
def test_only_the_first_failing_check_counts(item, reason):
    assert drops(json.dumps([item])) == {reason: 1}


def test_a_duplicate_does_not_use_up_the_cap():
    items = [GOOD, GOOD, GOOD | {"value": "m"}, GOOD, GOOD | {"value": "L"}]
    assert drops(json.dumps(items), max_proposals=2) == {"duplicate": 2, "capped": 1}


@pytest.mark.parametrize("form", ["{}", "```json\n{}\n```", "```{}", " {}```\n"])
def test_one_fence_is_taken_off_and_nothing_is_trimmed(form):
    answer = form.format(json.dumps([{"name": " ", "value": ""}]))
    assert distill(answer).proposals == [Proposal(" ", "")]


@pytest.mark.parametrize(
    "answer",
    [None, "", "{}", "Sure: []", "[NaN]", "\u00a0[]", "```python\n[]```", "[" * 100_000],
    ids=lambda answer: ascii(answer)[:20],
)
def test_what_is_no_array_is_an_error(answer):
    with pytest.raises(UnusableAnswer):
        distill(answer)


def test_a_huge_number_costs_only_its_own_item():
    answer = f'[{{"name": "a", "value": "b", "turns": [{"9" * 5000}]}}, {json.dumps(GOOD)}]'
    assert drops(answer) == {"bad_turns": 1}


_SCALARS = st.none() | st.booleans() | st.integers(-1, 11) | st.floats(-1, 2) | st.text(max_size=1)
_VALUES = _SCALARS | st.lists(_SCALARS, max_size=2)
_ITEMS = st.fixed_dictionaries(
    {"name": st.text("ab", max_size=1), "value": st.just("v") | _VALUES},
    optional={"confidence": _VALUES, "turns": _VALUES, "other": st.none()},
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(_ITEMS | _VALUES), st.integers(0, 3))
def test_every_item_is_kept_unchanged_or_counted(items, cap):
    result = distill(json.dumps(items), max_proposals=cap)
    assert len(result.proposals) + sum(result.dropped.values()) == len(items)
    assert len({(p.name, p.value) for p in result.proposals}) == len(result.proposals) <= cap
    for proposal in result.proposals:
        assert {k: v for k, v in asdict(proposal).items() if v is not None} in items
        assert 0 <= (proposal.confidence or 0) <= 1


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.integers(0, 90), st.integers(0, 4), st.text('[]{}",:\\`u-e19 \ud800\0N', max_size=4))
def test_a_damaged_answer_is_unusable_or_gives_storable_text(at, cut, noise):
    whole = json.dumps([GOOD | {"confidence": 0.5, "turns": [1]}, {"name": "é", "value": "😀"}])
    try:
        result = distill(whole[:at] + noise + whole[at + cut :])
    except UnusableAnswer:
        return
    assert all(p.name.encode() + p.value.encode() for p in result.proposals)


def test_importing_it_loads_no_server_or_provider_library():
    code = "import sys; from distill_service import Distiller; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert loaded.isdisjoint({"grpc", "litellm", "aiohttp", "sqlalchemy", "pleat"})
