"""`SyncClient`, against real services."""

import asyncio
import inspect
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pleat.client import Client, Delta, FitReport, PleatError, Reason, Reply, SyncClient
from tests.support.event_loop import eventually
from tests.support.model_server import Gate, Refuse, Say
from tests.support.programs import run

HI = [{"role": "user", "content": "Hi"}]


@pytest.fixture
def model(model_server):
    return model_server.model("m", default="Hello")


@pytest.fixture
async def address(serve, model, model_server):
    pleat = await serve("context", models={"m": model_server.settings("m", retries=0)})
    return pleat.addresses["context"]


@pytest.fixture
def client(address):
    with SyncClient(address, address, timeout=60) as client:
        yield client


def test_it_has_every_method_of_the_client():
    def methods(kind):
        public = (name for name in dir(kind) if not name.startswith("_"))
        return {name: inspect.signature(getattr(kind, name)) for name in public}

    assert methods(SyncClient) == methods(Client)
    assert all(getattr(SyncClient, name).__doc__ for name in methods(Client))


async def test_a_stream_gives_its_events_and_closing_it_stops_the_model(client, model):
    events = await asyncio.to_thread(list, client.chat(HI, model="m"))
    assert [type(event) for event in events] == [FitReport, Delta, Reply]

    def read_a_little():
        return next(event for event in client.chat(HI, model="m") if isinstance(event, Delta))

    model.script(Say(["So far", Gate()]))
    assert (await asyncio.to_thread(read_a_little)).text == "So far"
    await eventually(lambda: model.calls[1].closed)


async def test_failures_are_the_same_errors(client, model):
    model.script(Refuse(429, "Slow down", {"Retry-After": "90"}), Say(gate=Gate()))
    for call, reason in [
        (lambda: client.reply(HI, model="m"), Reason.RATE_LIMITED),
        (lambda: client.using(timeout=0.05).reply(HI, model="m"), Reason.TIMED_OUT),
        (lambda: client.fit(HI, model="other"), Reason.UNKNOWN_MODEL),
        (client.list_facts, Reason.UNREACHABLE),
    ]:
        with pytest.raises(PleatError) as caught:
            await asyncio.to_thread(call)
        assert caught.value.reason is reason


async def test_many_threads_share_one_client(client):
    def fit(number):
        messages = [{"role": "user", "content": f"Number {number}"}]
        return client.using(user=str(number)).fit(messages, model="m").messages == messages

    with ThreadPoolExecutor(16) as pool:
        assert await asyncio.to_thread(lambda: all(pool.map(fit, range(200))))


async def test_a_very_long_transcript_needs_no_event_loop(client):
    turns = [{"role": ("user", "assistant")[n % 2], "content": f"n{n}"} for n in range(3001)]
    assert (await asyncio.to_thread(client.fit, turns, model="m")).messages == turns


@pytest.mark.parametrize("called_before", [False, True])
async def test_forked_workers_use_a_client_that_their_parent_made(address, called_before):
    script = f"""
import multiprocessing
from pleat.client import SyncClient

client = SyncClient({address!r}, timeout=30)

def ask(_):
    return client.reply({HI!r}, model="m").message["content"]

if {called_before}:
    ask(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map_async(ask, range(4)).get(60), ask(0))
"""
    assert (await run(sys.executable, "-c", script)).split() == ["Hello"] * 5
