"""What an embedded Pleat leaves alone. The client's own tests run embedded too."""

import json
import sys

import pytest
from prometheus_client import CollectorRegistry

from pleat.client import PleatError, Reason
from pleat.errors import StartError
from pleat_app import embedded
from tests.support.programs import run

HI = [{"role": "user", "content": "Hi"}]
HOST = """
import asyncio, gc, json, logging, os, signal, sys, warnings
import psutil, prometheus_client
from pleat_app import embedded

def state():
    return [
        dict(os.environ), logging.root.level, repr(logging.root.handlers), sys.getswitchinterval(),
        gc.get_freeze_count(), repr(warnings.showwarning), repr(signal.getsignal(signal.SIGTERM)),
        [each.name for each in prometheus_client.REGISTRY.collect()], "litellm" in sys.modules,
    ]

async def main():
    before = state()
    async with embedded(sys.argv[1]) as pleat:
        reply = await pleat.reply([{"role": "user", "content": "Hi"}], model="m")
        ports = [each for each in psutil.Process().net_connections() if each.status == "LISTEN"]
        print(json.dumps([reply.message["content"], ports, before, state()]))

asyncio.run(main())
"""


@pytest.fixture
def config(tmp_path, sqlite_url, model_server):
    model_server.model("m", default="Hello")
    model = (f"{key} = {json.dumps(value)}" for key, value in model_server.settings("m").items())
    path = tmp_path / "pleat.toml"
    path.write_text("\n".join([f'database_url = "{sqlite_url}"', "[models.m]", *model]))
    return str(path)


async def test_it_opens_no_port_prints_nothing_and_changes_nothing_in_its_host(config):
    answer, ports, before, during = json.loads(await run(sys.executable, "-c", HOST, config))
    assert (answer, ports) == ("Hello", [])
    assert during == before


async def test_what_it_stores_lasts_and_its_metrics_go_to_the_given_registry(config):
    async with embedded(config) as first:
        await first.clear(HI, conversation_id="c")
    with pytest.raises(PleatError) as caught:
        await first.list_models()
    assert caught.value.reason is Reason.UNREACHABLE
    registry = CollectorRegistry()
    async with embedded(config, registry=registry) as second:
        assert (await second.get_summary(conversation_id="c")).cleared
        assert registry.get_sample_value("pleat_open_calls") == 0


async def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(StartError, match=r"absent\.toml"):
        async with embedded(tmp_path / "absent.toml"):
            pass
