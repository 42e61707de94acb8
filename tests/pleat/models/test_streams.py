"""Reading streams, whole and byte by byte."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pleat.formats.openai import message_to_openai
from pleat.models.answer import Answer
from pleat.models.providers.chunks import Broken, Declined
from pleat.models.providers.events import EventReader
from pleat.models.providers.ollama import OllamaReader
from pleat.models.thinking import ThinkSplitter
from tests.pleat.models.asking import delta, events

STOP = events(delta("stop"))
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def read_pieces(pieces, reader):
    answer = Answer()
    try:
        for piece in [*pieces, b""]:
            if not reader.done:
                answer.add(reader.feed(piece))
        answer.end()
    except Declined as error:
        return "declined", error.body.strip()
    except Broken:
        return "broken"
    message, reason, _ = answer.finished()
    for call in message.tool_calls:
        call.id = "made up" if call.id.startswith("call_") else call.id
    return message_to_openai(message), reason


def read(body, reader=EventReader):
    data = body.encode() if isinstance(body, str) else body
    whole = read_pieces([data] if data else [], reader())
    assert read_pieces([data[at : at + 1] for at in range(len(data))], reader()) == whole
    return whole


@pytest.mark.parametrize(
    "body",
    [
        events({"choices": []}, delta(content="Hé"), delta("stop"), {"usage": {"total_tokens": 1}}),
        ": keep-alive\r\n\r\n" + events(delta("stop", content="Hé")).replace("\n", "\r\n"),
        "event: ping\ndata: {}\n\nid: 4\nretry: 9\n" + events(delta("eos_token", content="Hé")),
        events(delta(content="H"), delta("stop", content="é")).replace("\n\n", "\n").rstrip(),
        'data:{"choices": [{"delta":\ndata: {"content": "Hé"}}]}\n\n' + STOP + "data: [DONE]\n\n?",
        json.dumps(
            {"choices": [{"message": {"content": "Hé"}, "finish_reason": "stop"}]}, indent=1
        ),
        "\ufeff" + events(delta("stop", content="Hé")),
    ],
)
def test_every_framing_gives_the_same_answer(body):
    assert read(body) == ({"role": "assistant", "content": "Hé"}, "stop")


@pytest.mark.parametrize(
    "body",
    [
        'data: {"error": {"message": "too long"}}\n\n',
        'event: error\ndata: {"text": "too long"}\n\n',
        "event: error\ndata: too long",
        'error: {"message": "too long"}\n\n',
        '{\n  "object": "error",\n  "message": "too long"\n}',
    ],
)
def test_every_form_of_error_keeps_its_body(body):
    outcome, said = read(body)
    assert (outcome, "too long" in said) == ("declined", True)


@pytest.mark.parametrize(
    "body",
    [
        "",
        "data: [DONE]\n\n",
        events(delta(content="Half")) + "data: [DONE]\n\n",
        events(delta("error", content="Half")),
        events(delta(content="A")) + "data: {lost\n\n" + STOP,
    ],
)
def test_an_unfinished_stream_is_no_answer(body):
    assert read(body) == "broken"


def piece(index=None, id=None, name=None, arguments=None):
    function = {"name": name, "arguments": arguments}
    return delta(tool_calls=[{"index": index, "id": id, "function": function}])


@pytest.mark.parametrize(
    "pieces",
    [
        [(0, "a", "f", '{"x"'), (1, "b", "g", "{"), (0, None, None, ":1}"), (1, None, None, "}")],
        [(0, "a", "f", '{"x"'), (0, "", "", ":1}"), (0, "b", "g", "{"), (0, None, None, "}")],
        [(None, "a", "f", '{"x"'), (None, None, None, ":1}"), (None, "b", "g", "{}")],
        [(3, "a", "f", '{"x"'), (3, "a", "f", ":1}"), (3, "a", "f", ""), (7, "b", "g", "{}")],
        [(0, "a", "f", '{"x"'), (0, "b", "g", "{}"), (0, "a", None, ":1}")],
        [(0, "a", "f", '{"x"'), (0, "z", None, ":1}"), (1, "a", "g", "{}")],
        [(0, None, "f", {"x": 1}), (0, None, "g", {})],
    ],
    ids=["interleaved", "always 0", "no index", "repeats", "by id", "unreliable ids", "no ids"],
)
def test_tool_calls_are_told_apart(pieces):
    message, reason = read(events(*(piece(*each) for each in pieces)) + STOP)
    calls = [tuple(call["function"].values()) for call in message["tool_calls"]]
    assert (calls, reason) == ([("f", '{"x":1}'), ("g", "{}")], "tool_calls")
    assert all(call["id"] for call in message["tool_calls"])


def test_reasoning_is_kept_once_with_its_signatures():
    text = {"type": "reasoning.text", "index": 0}
    signed = {"google": {"thought_signature": "s2"}}
    message, _ = read(
        events(
            delta(reasoning="a", reasoning_content="a", reasoning_details=[text | {"text": "a"}]),
            delta(reasoning="b", reasoning_details=[text | {"text": "b", "signature": "s1"}]),
            delta(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "c"}]}]),
            delta("stop", tool_calls=[{"id": "a", "extra_content": signed}]),
        )
    )
    assert message["reasoning_content"] == "abc"
    assert message["reasoning_details"] == [text | {"text": "ab", "signature": "s1"}]
    assert message["tool_calls"][0]["extra_content"] == signed


def test_only_what_may_be_a_tag_is_held_back():
    splitter = ThinkSplitter()
    fed = [splitter.feed(text) for text in ("<", "think>a <", "b</", "think>c<", "think>")]
    assert fed == [("", ""), ("a ", ""), ("<b", ""), ("", "c<"), ("", "think>")]


@seeded
@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "</", "think>", " ", "\n", "a"])))
def test_a_think_block_splits_the_same_however_it_arrives(pieces):
    text = "".join(pieces)
    expected = "", text
    if text.lstrip().startswith("<think>"):
        thought, _, rest = text.lstrip().removeprefix("<think>").partition("</think>")
        expected = thought, rest.lstrip()
    for arriving in pieces, text:
        splitter = ThinkSplitter()
        parts = [*(splitter.feed(each) for each in arriving), splitter.flush()]
        assert tuple(map("".join, zip(*parts, strict=True))) == expected


_VALUES = st.recursive(
    st.sampled_from([None, 0, 1, True, "", "a", "stop", "<think>", "{}", "\ud800"]),
    lambda values: (
        st.lists(values, max_size=2)
        | st.dictionaries(
            st.sampled_from(["type", "text", "thinking", "index", "id", "name", "function"]), values
        )
    ),
    max_leaves=5,
)
_FIELDS = ["content", "thinking", "tool_calls", "thinking_blocks", "extra_content", "reasoning"]
_PIECES = st.dictionaries(st.sampled_from(_FIELDS), _VALUES, max_size=2)
_JUNK = st.binary(max_size=8) | st.sampled_from(
    [b"\n", b"\r\n", b"data:", b"data: [DONE]\n", b"event: error\n", b"error:", b"[" * 2000]
)


@seeded
@given(st.lists(_PIECES.map(lambda p: events(delta(**p)).encode()) | _JUNK, max_size=5))
def test_any_event_stream_ends_in_an_answer_or_a_fault(parts):
    assert read(b"".join(parts) + STOP.encode())


@seeded
@given(st.lists(_PIECES.map(lambda p: f"{json.dumps({'message': p})}\n".encode()) | _JUNK))
def test_any_ollama_stream_ends_in_an_answer_or_a_fault(parts):
    assert read(b"".join(parts) + b'{"done": true}', OllamaReader)


@pytest.mark.parametrize("endless", [b"x" * 2**20, b"x" * 2**20 + b"\n"], ids=["line", "lines"])
def test_endless_garbage_is_cut_off(endless):
    reader = EventReader()
    with pytest.raises(Broken, match="no end"):
        for _ in range(20):
            list(reader.feed(endless))
