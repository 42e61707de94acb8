"""The rules and the dashboard, against a real Prometheus that scrapes real traffic."""

import contextlib
import json
import math
import re

import aiohttp
import pytest
import yaml

from demo.processes import free_port, running
from pleat.client import PleatError
from tests.support.chats import turns, user
from tests.support.event_loop import eventually
from tests.support.lockers import proposing, stating
from tests.support.programs import ROOT, run

DEPLOY = ROOT / "deploy"
RULES = DEPLOY / "prometheus/rules.yml"


@pytest.fixture
async def pleat(spawn, model_server):
    model_server.model("m", window=1500)
    model_server.model("u", default=proposing)
    return await spawn(
        models={"m": model_server.settings("m"), "utility_model": model_server.settings("u")}
    )


@pytest.fixture
def prometheus(pleat, tmp_path):
    """With the settings of deploy/, but for the target and the pace."""
    settings = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    settings["global"] = dict.fromkeys(settings["global"], "500ms")
    settings["rule_files"] = [str(RULES.with_name(name)) for name in settings["rule_files"]]
    (job,) = settings["scrape_configs"]
    job["static_configs"] = [{"targets": [pleat.addresses["metrics"]]}]
    job["authorization"]["credentials_file"] = "token"
    (tmp_path / "token").write_text("not checked on loopback")
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    port = free_port()
    command = ["prometheus", f"--config.file={tmp_path}/prometheus.yml"]
    command += [f"--storage.tsdb.path={tmp_path}/data", f"--web.listen-address=127.0.0.1:{port}"]
    with running(command, port, tmp_path / "prometheus.log"):
        yield f"http://127.0.0.1:{port}"


async def traffic(client, number):
    await client.reply([*turns(10, start=number), user("Well?")], model="m")
    for proposal in (await client.propose(stating(number))).proposals:
        await client.resolve_proposal(proposal.id, "approve")
    with contextlib.suppress(PleatError):
        await client.reply([user("Hi")], model="unknown")


@pytest.mark.prometheus
async def test_the_rules_pass_their_tests():
    assert "SUCCESS" in await run("promtool", "test", "rules", RULES.with_name("rules_test.yml"))


@pytest.mark.prometheus
async def test_every_query_of_the_dashboard_and_the_alerts_finds_data(pleat, prometheus):
    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    waiting = {t["expr"].replace("$__rate_interval", "1m") for p in panels for t in p["targets"]}
    # An alert that is quiet gives nothing, so each series that it selects is asked for.
    selectors = r"\b(?:pleat[_:]|grpc_server|up\b)[\w:]*(?:\{.*?\})?"
    waiting |= set(re.findall(selectors, RULES.read_text()))
    numbers = iter(range(1000))

    async def has_data(query):
        async with aiohttp.request(
            "GET", f"{prometheus}/api/v1/query", params={"query": query}
        ) as response:
            found = (await response.json())["data"]["result"] if response.ok else []
        return any(math.isfinite(float(series["value"][1])) for series in found)

    async def all_have_data():
        await traffic(pleat.client, next(numbers))
        waiting.difference_update([query for query in waiting if await has_data(query)])
        return not waiting

    with contextlib.suppress(TimeoutError):
        await eventually(all_have_data, 40)
    assert waiting == set()


async def test_the_docs_name_every_series_and_alert(pleat):
    names = re.findall(r"^# TYPE ((?:pleat|grpc)_\w+)", await pleat.metrics(), re.M)
    names += re.findall(r"(?:alert|record): (\S+)", RULES.read_text())
    page = (ROOT / "docs/monitoring.md").read_text()
    assert len(names) > 30
    assert [name for name in names if f"`{name}" not in page] == []
