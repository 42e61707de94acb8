"""Understanding what a server's error says."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pleat.errors import Reason
from pleat.models.interface import RejectionKind
from pleat.models.rejections import read_rejection, rejected, texts_of
from tests.pleat.models.asking import request
from tests.pleat.models.wordings import WORDINGS
from tests.support.shared import shared_lines

OVERFLOW = "This model's maximum context length is 4096 tokens. However, you sent 5000 tokens."
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def reading(status, body, said=()):
    rejection = read_rejection(status, body, said)
    return rejection.kind, rejection.window, rejection.prompt_tokens


def test_every_collected_error():
    for case in shared_lines("cases/model_errors.jsonl"):
        if not case.get("ambiguous"):
            expected = case["kind"], case.get("window"), case.get("prompt_tokens")
            assert reading(case["status"], case["body"]) == expected, case["id"]


def test_invented_wordings():
    assert [(*reading(status, body), status, body) for *_, status, body in WORDINGS] == WORDINGS


@pytest.mark.parametrize(
    "wrap",
    [
        lambda text: json.dumps({"error": text}),
        lambda text: json.dumps([{"errors": [{"message": text, "code": 1234}]}], indent=2),
        lambda text: json.dumps({"error": {"metadata": {"raw": json.dumps({"detail": text})}}}),
        lambda text: json.dumps({"message": f"Upstream said: {json.dumps({'msg': text})} (x)"}),
        lambda text: f"event: error\r\ndata: {json.dumps({'error': {'message': text}})}\r\n\r\n",
    ],
)
def test_the_envelope_does_not_matter(wrap):
    for *expected, status, body in WORDINGS:
        if body[:1].isalpha() and "data:" not in body:
            assert list(reading(status, wrap(body))) == expected, body


@pytest.mark.parametrize(
    "frame",
    [
        "Invalid content: '{}'",
        "Blocked by policy: {}",
        "{} is not a valid value",
        "Bad text {:.60}…",
    ],
)
def test_a_quotation_of_the_request_is_not_the_servers_word(frame):
    for text in (
        OVERFLOW,
        "prompt is too long: 900 tokens > 512 maximum",
        OVERFLOW.replace(". ", ".\n"),
    ):
        body = json.dumps({"error": {"message": frame.format(text)}})
        assert reading(400, body, ["Hello", f"Look: {text}"]) == (RejectionKind.OTHER, None, None)


def test_a_short_quotation_and_an_echoed_field_are_not_either():
    assert (
        reading(400, "Unknown role 'input too long'", ["input too long"])[0] is RejectionKind.OTHER
    )
    echo = {"detail": [{"msg": "Field required", "input": {"content": OVERFLOW}}]}
    assert reading(422, json.dumps(echo))[0] is RejectionKind.OTHER


ECHO = 'The "maximum context length" is 200 tokens.\nHowever, your prompt has 900 tokens.'


def tool(**function):
    return {"type": "function", "function": {"name": "f", **function}}


@pytest.mark.parametrize(
    "sent",
    [
        request(stop=["x", ECHO]),
        request(logit_bias={ECHO: 1}),
        request(response_format={"json_schema": {"schema": {"title": ECHO}}}),
        request(tools=[tool(description=ECHO)]),
        request(tools=[tool(parameters={"properties": {"a": {"enum": [ECHO]}}})]),
        request({"role": "user", "content": "hi", "note": ECHO}),
        request({"role": "user", "content": [{"type": "file", "pad": "a " * 5000, "name": ECHO}]}),
    ],
)
def test_no_part_of_the_request_speaks_for_the_server(sent):
    body = json.dumps({"error": {"message": f"Invalid value: {ECHO}"}})
    assert reading(400, body)[1] == 200
    assert reading(400, body, texts_of(sent)) == (RejectionKind.OTHER, None, None)


@pytest.mark.parametrize(
    ("said", "doubtful"),
    [("It was 4096.", True), ("4,096", True), ("4.096k", True), ("14096 or 40960", False)],
)
def test_a_window_that_the_request_mentions_is_doubtful(said, doubtful):
    rejection = read_rejection(400, OVERFLOW, [said])
    assert (rejection.window, rejection.doubtful) == (4096, doubtful)


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ({"param": "user", "message": OVERFLOW}, "other"),
        ({"param": "tools[0].function.description", "message": OVERFLOW}, "other"),
        ({"param": "prompt_cache_key", "message": "The prompt's key is too long"}, "other"),
        ({"param": "messages[3].content", "message": OVERFLOW}, "context_full"),
        ({"param": "tools", "code": "context_length_exceeded", "message": "No"}, "context_full"),
        ({"code": "context_length_exceeded", "message": "Mind your daily quota"}, "context_full"),
        ({"message": "metadata is too long: at most 512 characters"}, "other"),
        ({"message": "messages.1.content.0: Invalid `signature` in `thinking`"}, "bad_signature"),
        ({"message": "Thought signature is not valid."}, "bad_signature"),
        ({"message": "Bad item", "code": "invalid_encrypted_content"}, "bad_signature"),
        ({"message": "Invalid signature on the request's token"}, "other"),
    ],
)
def test_the_code_and_the_blamed_field_outrank_the_prose(error, kind):
    assert read_rejection(400, json.dumps({"error": error})).kind == kind


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (400, "Too many messages: 1200 (limit 1000)", ("messages", 1000, 1200)),
        (400, "The conversation has more than 100 turns", ("messages", 100, None)),
        (422, "messages: List should have at most 50 items, not 61", ("messages", 50, 61)),
        (400, "Error code: 400 - Too many images. It supports up to 8 images", ("images", 8, None)),
        (400, "A maximum of 100 PDF pages may be provided.", ("images", None, None)),
        (400, "Context exceeds 4194304 bytes", ("bytes", 4194304, None)),
        (400, "Prompt is longer than 400,000 characters", ("bytes", 400_000, None)),
        (413, "The body is 4.5 MB, over the 2 MB limit", ("bytes", 2_000_000, 4_500_000)),
        (413, "413 Request Entity Too Large", ("bytes", None, None)),
        (413, "Too large on tokens per minute: Limit 6000, Requested 9000", ("tokens", 6000, 9000)),
    ],
)
def test_a_limit_in_another_unit_is_no_window(status, body, expected):
    rejection = read_rejection(status, body)
    assert (rejection.kind, rejection.window) == (RejectionKind.PAYLOAD_TOO_LARGE, None)
    assert (rejection.unit, rejection.limit, rejection.amount) == expected


def test_a_request_that_would_pass_after_a_wait_is_rate_limited():
    body = "Rate limit on tokens per min (TPM): Limit 30000, Used 25000, Requested 9000."
    assert read_rejection(429, body).kind is RejectionKind.RATE_LIMIT


def test_a_real_overflow_is_still_read_when_the_chat_is_about_one():
    for *expected, status, body in WORDINGS:
        if expected[0] == "context_full":
            older = re.sub(r"\d+", lambda number: f"9{number[0]}", body)
            said = [f"What does this mean? {older}", "what is the maximum context length?"]
            assert reading(status, body, said)[0] is RejectionKind.CONTEXT_FULL, body
    assert reading(400, OVERFLOW, [OVERFLOW.replace("5000", "4500")])[1] == 4096
    assert reading(400, OVERFLOW, [OVERFLOW]) == (RejectionKind.CONTEXT_FULL, None, None)


@pytest.mark.parametrize(
    ("body", "cap"),
    [
        ("max_tokens is 9000, and this model writes at most 4096 output tokens", 4096),
        ("maxOutputTokens must be in the range from 1 (inclusive) to 8193 (exclusive)", 8192),
        ("max_tokens (50000) is larger than the context window (32768)", None),
    ],
)
def test_an_output_cap_is_read(body, cap):
    assert read_rejection(400, body).max_output == cap


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        ("Please try again in 1m30.5s.", 90.5),
        ("Try again in 250ms", 0.25),
        ("Retry after 20 seconds", 20),
        ('{"error": {"message": "Quota", "details": [{"retryDelay": "37s"}]}}', 37),
        ("Try again later. Your limit is 5 messages", None),
    ],
)
def test_a_time_to_wait_is_read(body, seconds):
    assert rejected(read_rejection(429, body)).retry_after == seconds


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [
        (401, "No", Reason.MODEL_AUTH),
        (400, "API key not valid", Reason.MODEL_AUTH),
        (403, OVERFLOW, Reason.CONTEXT_FULL),
        (400, "This model does not support tools", Reason.TOOLS_UNSUPPORTED),
        (404, "No such model", Reason.MODEL_REJECTED),
        (529, "", Reason.MODEL_UNAVAILABLE),
        (200, 'data: {"error": {"type": "overloaded_error"}}', Reason.MODEL_UNAVAILABLE),
        (200, '{"error": "the runner has stopped"}', Reason.MODEL_UNAVAILABLE),
        (200, 'data: {"error": {"message": "Bad role", "code": 400}}', Reason.MODEL_REJECTED),
    ],
)
def test_each_rejection_has_its_reason(status, body, reason):
    assert rejected(read_rejection(status, body)).reason is reason


@pytest.mark.parametrize(
    "unit", ["9", " ", "{", '{"error":', "<a", "1 tokens > ", "data: x\n", "'a"]
)
def test_a_huge_body_is_read_in_bounded_time(unit):
    """Anything quadratic would outlast the suite's timeout."""
    filler = unit * (2**20 // len(unit))
    assert len(read_rejection(400, filler, [filler]).message) < 2100
    assert reading(400, json.dumps({"input": filler, "error": OVERFLOW}))[1] == 4096


_WORDS = sorted({word for *_, body in WORDINGS for word in body.split()})


@seeded
@given(
    st.lists(st.sampled_from(_WORDS) | st.text(max_size=5), max_size=30).map(" ".join), st.text()
)
def test_any_body_is_read_and_a_window_is_one_that_it_names(body, said):
    rejection = read_rejection(400, body, [said, body[5:40]])
    assert rejected(rejection).message
    if rejection.window:
        assert rejection.curable
        assert str(rejection.window).rstrip("0") in body.replace(",", "")
