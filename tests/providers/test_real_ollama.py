"""Sharing a real Ollama with another client."""

import httpx
import psutil
import pytest

from demo.local_model import local_model
from pleat.errors import Reason
from tests.pleat.models.asking import failure, request

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(1200)]


@pytest.fixture
def ollama():
    with local_model(window=512) as model:
        yield model


def runners():
    """The processes in which this test's Ollama holds a model. A reload starts another."""
    children = psutil.Process().children(recursive=True)
    return {
        c.pid for c in children if c.status() != psutil.STATUS_ZOMBIE and "runner" in c.cmdline()
    }


def ask_as_another_client(ollama):
    body = {"model": ollama.name, "messages": [{"role": "user", "content": "hi"}], "max_tokens": 1}
    url = f"{ollama.url}/v1/chat/completions"
    httpx.post(url, json=body, timeout=300, trust_env=False).raise_for_status()


@pytest.mark.parametrize("window", [None, 256, 512])
async def test_taking_turns_with_another_client_reloads_nothing(ollama, open_one, window):
    section = {"model": f"ollama_chat/{ollama.name}", "api_base": ollama.url, "window": window}
    model = await open_one(section)
    ask_as_another_client(ollama)
    loaded = runners()
    for _ in range(2):
        await model.complete(request(limit=1))
        ask_as_another_client(ollama)
    assert runners() == loaded != set()
    assert (await failure(model, "word " * 700)).reason is Reason.CONTEXT_FULL


async def test_a_configured_window_is_asked_for(ollama, open_one):
    section = {"model": f"ollama_chat/{ollama.name}", "api_base": ollama.url, "window": 1024}
    reply = await (await open_one(section)).complete(request("word " * 700, limit=1))
    assert reply.cost.usage.input_tokens > 700
