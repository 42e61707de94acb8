"""LiteLLM's real proxy behind Pleat, set up as docs/models.md shows."""

import os
import re
import secrets
from pathlib import Path

import pytest
import yaml

from demo.processes import free_port, running
from tests.providers.chats import FIND, results
from tests.providers.hosted import HostedServer
from tests.providers.hosted.server import KEY
from tests.support.chats import gist, turns, user
from tests.support.environments import NO_TELEMETRY, environment
from tests.support.model_server import Refuse, Say

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(600)]
DOCS = Path(__file__).parents[2] / "docs/models.md"
MASTER_KEY = f"sk-{secrets.token_hex(16)}"


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    """The proxy's address, the server behind it, and the documented first and second models."""
    config = yaml.safe_load(re.search(r"```yaml\n(.*?)```", DOCS.read_text(), re.DOTALL)[1])
    folder, port = tmp_path_factory.mktemp("proxy"), free_port()
    with HostedServer() as server:
        served = []
        for deployment in config["model_list"]:
            params = deployment["litellm_params"]
            provider, _, model = params["model"].partition("/")
            base = server.url + ("/v1" if provider == "openai" else "")
            params |= {"api_base": base, "api_key": KEY}
            served.append(server.model(model))
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        command = [environment("litellm[proxy]") / "litellm", "--config", folder / "config.yaml"]
        command += ["--host", "127.0.0.1", "--port", port]
        variables = {"PATH": os.environ["PATH"], "LITELLM_MASTER_KEY": MASTER_KEY, **NO_TELEMETRY}
        # A request for any other host would end at the test's server.
        variables |= {"http_proxy": server.url, "https_proxy": server.url, "no_proxy": "127.0.0.1"}
        with running(list(map(str, command)), port, folder / "log", variables):
            yield f"http://127.0.0.1:{port}", server, *served


@pytest.fixture
def start(proxy, serve, sections, monkeypatch):
    monkeypatch.setenv(sections["routed"]["api_key_env"], MASTER_KEY)
    proxy[1].problems.clear()

    def start(**more):
        return serve("context", models={"m": sections["routed"] | {"api_base": proxy[0]} | more})

    return start


async def test_the_window_is_read_from_the_proxys_listing(start):
    report = (await (await start(base_model=None)).client.fit([user("hi")], model="m")).report
    assert report.window == 1_000_000


async def test_tools_thinking_and_the_cache_work_through_it(start, proxy):
    _, server, first, _ = proxy
    first.script(Say(reasoning="Look it up.", calls=[("toolu_1", "find", '{"q": "x"}')]))
    client, messages = (await start()).client, [user("Find x")]
    messages += [called := (await client.reply(messages, model="m", tools=[FIND])).message]
    messages += results(called)
    messages += [(await client.reply(messages, model="m", tools=[FIND])).message, user("More")]
    reply = await client.reply(messages, model="m", tools=[FIND])
    assert "Look it up." in str(first.calls[-1].body)
    assert (reply.usage["prompt_tokens_details"]["cached_tokens"] > 0, server.problems) == (
        True,
        [],
    )


async def test_the_proxy_falls_back_and_pleat_sees_one_reply(start, proxy, monkeypatch):
    _, server, first, second = proxy
    monkeypatch.setattr(first, "default", Refuse(529, "Overloaded"))
    second.script("From the second")
    reply = await (await start()).client.reply([user("hi")], model="m")
    assert (reply.message["content"], server.problems) == ("From the second", [])


async def test_a_rejection_from_behind_it_is_cured(start, proxy, monkeypatch):
    for served in proxy[2:]:
        monkeypatch.setattr(served, "window", 5000)
        monkeypatch.setattr(served, "default", lambda call: gist(call) or "Fine")
    reply = await (await start()).client.reply([*turns(40), user("hi")], model="m")
    assert (reply.message["content"], reply.report.window) == ("Fine", 5000)
    assert reply.report.folded
