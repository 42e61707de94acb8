"""Pleat inside another program, which has its own environment, LiteLLM and tiktoken."""

import os
import subprocess
import sys

import psutil

from pleat.errors import Reason
from tests.pleat.models.asking import failure, request
from tests.support.event_loop import eventually
from tests.support.model_server import Gate, Say

HOST = """
import asyncio, logging, os, sys
import psutil, tiktoken.load, tiktoken.registry
from pleat_app import embedded
from pleat_app.settings import Settings

def state():
    loaded = [name for name in sys.modules if name.partition(".")[0] == "litellm"]
    logs = logging.root.manager.disable, list(logging.root.handlers)
    return dict(os.environ), loaded, dict(tiktoken.registry.ENCODINGS), logs

async def main(url, database_url):
    before = state()
    models = {"m": {"model": "anthropic/m", "api_base": url}}
    async with embedded(Settings(models=models, database_url=database_url)) as client:
        reply = await client.reply([{"role": "user", "content": "hi"}], model="m")
    assert (reply.message["content"], state()) == ("OK", before)
    print(*(child.pid for child in psutil.Process().children()), flush=True)
    os._exit(0)  # As if it were killed.

asyncio.run(main(*sys.argv[1:]))
"""


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def litellm_process():
    children = psutil.Process().children()
    [child] = [c for c in children if not has_ended(c.pid) and "litellm.child" in c.cmdline()[-1]]
    return child


async def test_the_host_is_unchanged_and_leaves_no_process_behind(model_server, sqlite_url):
    command = [sys.executable, "-c", HOST, model_server.url, sqlite_url]
    environment = {"PATH": os.environ["PATH"]}
    child = int(subprocess.check_output(command, env=environment))  # noqa: ASYNC221
    await eventually(lambda: has_ended(child))


async def test_no_process_is_started_for_a_direct_wire(model_server, spawn):
    pleat = await spawn(models={"m": model_server.settings()})
    await pleat.client.reply([{"role": "user", "content": "hi"}], model="m")
    assert psutil.Process(pleat.process.pid).children() == []


async def test_litellms_process_is_started_again_when_it_has_died(model_server, open_one):
    served = model_server.model()
    model = await open_one(model_server.settings("m", "anthropic", retries=0))
    child = litellm_process()
    served.script(lambda _: child.kill() or Say(gate=Gate()))
    assert (await failure(model)).reason is Reason.MODEL_UNAVAILABLE
    await eventually(lambda: has_ended(child.pid))
    # Its last threads may outlive it by a moment, which the usual retries cover.
    patient = await open_one(model_server.settings("m", "anthropic"))
    assert (await patient.complete(request())).message.content == "OK"


async def test_litellm_sees_a_variable_that_changes(model_server, open_one, monkeypatch):
    model = await open_one({"model": "azure/m", "api_base": model_server.url})
    for version in "v1", "2024-10-21":
        monkeypatch.setenv("AZURE_API_VERSION", version)
        await model.complete(request())
    assert [call.path.split("/")[2] for call in model_server.model().calls] == ["v1", "deployments"]
