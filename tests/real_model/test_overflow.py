"""Real servers with a small window, and SmolLM2. `-s` shows each attempt and the reply."""

from datetime import UTC, datetime

import pytest

from demo.cache import installed
from demo.chat import ANSWERED_IN, long_chat
from demo.local_model import local_model
from demo.processes import free_port, running
from pleat.client import Delta, FitReport
from pleat.context.v1 import context_pb2 as context
from tests.support.event_loop import eventually

WINDOW = 1536
pytestmark = pytest.mark.timeout(1200)


@pytest.fixture
def ollama():
    """A new server for each test, since one that has loaded the model lists its window."""
    with local_model(window=WINDOW) as model:
        yield model


@pytest.fixture
def ollama_native(ollama):
    return {"model": f"ollama_chat/{ollama.name}", "api_base": ollama.url}


@pytest.fixture
def ollama_v1(ollama):
    """The address on which Ollama cuts a prompt without saying so."""
    return {"model": f"openai/{ollama.name}", "api_base": f"{ollama.url}/v1"}


@pytest.fixture
def llama_cpp(ollama, tmp_path):
    port = free_port()
    server = installed("llama.cpp * cpu*") / "llama-server"
    options = f"--port {port} --ctx-size {WINDOW} --parallel 1".split()
    with running([str(server), "--model", str(ollama.weights), *options], port, tmp_path / "log"):
        yield {"model": "openai/smollm2", "api_base": f"http://127.0.0.1:{port}/v1", "retries": 8}


@pytest.fixture(
    params=[
        pytest.param("ollama_native", marks=pytest.mark.real_model),
        pytest.param("ollama_v1", marks=pytest.mark.real_model),
        pytest.param("llama_cpp", marks=pytest.mark.llama_cpp),
    ]
)
def model(request):
    return request.getfixturevalue(request.param)


async def test_an_overflow_is_recovered_and_the_window_is_kept(serve, model):
    # Ollama would be asked for the settings' window, and llama.cpp would list its own at once.
    too_high = {"window": 32_768} if model["model"] == "openai/smollm2" else {}
    pleat = await serve("context", models={"m": model | too_high})
    prompt = {"model": "m", "conversation_id": "trip", "max_output_tokens": 40}
    stream = pleat.client.chat(long_chat(), params={"temperature": 0}, **prompt)
    *events, reply = [event async for event in stream]
    first, *_, last = attempts = [event for event in events if isinstance(event, FitReport)]
    for report in attempts:
        print(
            f"\n{context.RejectionKind.Name(report.rejection)}: window {report.window}, sends "
            f"{report.tokens_after}, folded {report.summary.covers}, dropped {len(report.dropped)}"
        )
    print(reply.message["content"], reply.report.costs[-1].usage)

    assert first.window > first.tokens_after == first.tokens_before > WINDOW
    assert last.rejection == context.REJECTION_KIND_CONTEXT_FULL
    assert last.window == WINDOW
    assert last.window_source in (context.WINDOW_SOURCE_LEARNED, context.WINDOW_SOURCE_SERVER)
    # So tiny a model sometimes rambles until its summary is cut off, and that must be reported.
    assert last.summary.text or (last.fold_error and last.dropped)
    assert last.summary.upto >= ANSWERED_IN or ANSWERED_IN in last.dropped
    assert ANSWERED_IN in last.recalled
    assert "".join(e.text for e in events if isinstance(e, Delta)) == reply.message["content"] != ""
    assert not reply.report.truncated_by_server

    fitted = await pleat.client.fit(long_chat(), **prompt | {"compact": False})
    assert fitted.report.window == WINDOW
    assert all(fact in str(fitted.messages) for fact in ("55 euros a night", "PT-48213-K"))


async def test_the_window_is_discovered_and_the_count_calibrated(serve, model):
    pleat = await serve("context", models={"m": model})
    prompt = {"model": "m", "compact": False, "max_output_tokens": 8}
    await pleat.client.reply(long_chat()[:4], **prompt)  # Ollama lists only what it has loaded.
    await eventually(lambda: knows_the_window(pleat), 90)
    report = (await pleat.client.reply(long_chat(), **prompt)).report
    assert (report.attempts, report.window_source) == (1, context.WINDOW_SOURCE_SERVER)
    assert report.tokens_after == pytest.approx(report.costs[-1].usage.input_tokens, rel=0.25)


async def knows_the_window(pleat):
    return [model.window for model in await pleat.client.list_models()] == [WINDOW]


async def test_what_a_user_says_is_proposed_with_their_words(serve, model):
    pleat = await serve("distill", models={"utility_model": model})
    said = [{"role": "user", "content": "I live in Leeds."}]
    at = datetime(2027, 1, 4, 12, tzinfo=UTC)  # The date is in the prompt, and sways a tiny model.
    response = await pleat.client.propose(said, max_proposals=1, at=at)
    assert [each.evidence[0].quote for each in response.proposals] == ["I live in Leeds."]
