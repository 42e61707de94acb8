"""Reading a long text in chunks, from servers that reject, cut or miscount."""

import pytest

from pleat.chat.v1 import chat_pb2 as chat
from pleat.errors import PleatError, Reason
from pleat.models.chunks import ChunkReader
from pleat.models.limits import MAX_ATTEMPTS
from pleat.threads import Threads
from tests.pleat.models.asking import SCOPE, window_of
from tests.support.chats import words
from tests.support.model_server import Refuse, Say

TEXT = words(12_000)
ECHOED = Refuse(400, "prompt is too long: 9000 tokens > 300 maximum")


def reader_of(model):
    return ChunkReader(model, SCOPE, "summary", Threads())


async def ask(reader, text, output=50):
    return await reader.ask([chat.Message(role=chat.ROLE_USER, content=text)], {}, output)


async def read(model, text=TEXT):
    """Return the chunks that were answered."""
    reader, chunks = reader_of(model), []
    while text:
        room = await reader.room()
        assert room > 250
        chunk = reader.head(text, room * 3 // 4)
        if await ask(reader, chunk, room // 4):
            chunks.append(chunk)
            text = text[len(chunk) :]
    return chunks


@pytest.mark.parametrize("believed", [None, 16_000])
@pytest.mark.parametrize("served", [1000, 5000])
@pytest.mark.parametrize(
    "server", [{}, {"names_window": False}, {"ratio": 1.6}, {"truncates": True}], ids=str
)
async def test_every_chunk_is_read_whole(model_server, open_one, believed, served, server):
    scripted = model_server.model(window=served, **server)
    model = await open_one(model_server.settings(window=believed))
    chunks = await read(model)
    assert max(map(model.tokenizer.count, chunks)) * scripted.ratio <= served
    assert len(scripted.calls) - len(chunks) <= 5


@pytest.mark.parametrize("window", [1000, 4000, 16_000])
async def test_usage_that_is_a_fifth_of_the_truth_costs_one_call(model_server, open_one, window):
    scripted = model_server.model(default=lambda call: Say("OK", input_tokens=call.tokens // 5))
    chunks = await read(await open_one(model_server.settings(window=window)))
    assert len(scripted.calls) == len(chunks) + 1
    assert len(chunks) <= 12_000 // (window // 2) + 2


async def test_a_server_that_rejects_every_size_ends_the_job_and_teaches_nothing(
    model_server, open_one
):
    model_server.model(default=ECHOED)
    model = await open_one(model_server.settings(window=16_000))
    reader = reader_of(model)
    for _ in range(MAX_ATTEMPTS - 1):
        assert not await ask(reader, TEXT)
    with pytest.raises(PleatError) as caught:
        await ask(reader, TEXT)
    assert (caught.value.reason, await window_of(model)) == (
        Reason.CONTEXT_FULL,
        (16_000, "SETTINGS"),
    )


async def test_only_a_firm_window_denies_a_job_the_room_that_it_needs(model_server, open_one):
    model_server.model().script(ECHOED)
    model = await open_one(model_server.settings(window=16_000))
    taught = reader_of(model)
    assert not await ask(taught, TEXT)
    assert await taught.room() < 300
    assert await ask(taught, "hi")
    assert await window_of(model, SCOPE.tenant) == (300, "LEARNED")
    assert await reader_of(model).room(9000) == 9000
    assert await reader_of(model).room(90_000) < 16_000


@pytest.mark.parametrize(
    ("prompt", "written", "answer"),
    [
        ("hi", "Let me see.\n</think>\n\n[1]", "[1]"),
        ("hi", "Hmm.</think>[1]", "[1]"),
        ("hi", "A <think>tag</think> pair.", "A <think>tag</think> pair."),
        ("a </think> b", '["a </think> b"]', '["a </think> b"]'),
        ("a </think> b", 'A </think> there.\n</think>\n["a </think> b"]', '["a </think> b"]'),
    ],
)
async def test_reasoning_with_no_opening_tag_is_separated(
    model_server, open_one, prompt, written, answer
):
    model_server.model().script(written)
    reply = await ask(reader_of(await open_one(model_server.settings())), prompt)
    assert reply.message.content == answer
    assert bool(reply.reasoning) == (written != answer)
