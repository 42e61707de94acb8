"""What Pleat's integrations add to one model call of LiteLLM's router and of a LangChain agent.

Each host runs in its own environment, and makes the same calls with and without the integration,
in turns. The chat grows by a turn for each call, and the model server answers at once.
"""

import json
import statistics
import tempfile
import tomllib
from pathlib import Path

from benchmarks import chats, processes
from benchmarks.results import figure, table
from tests.support.environments import NO_TELEMETRY, environment
from tests.support.programs import ROOT, run

HOSTS = {
    "litellm": ["litellm[proxy]"],
    "langchain": ["langchain", "langchain-openai", "langchain-anthropic"],
}
CALLS = 25  # The first five warm the caches, and are not counted.


def _case(messages: int, window: int) -> dict[str, object]:
    chat = chats.coding_agent(messages)
    return {"chat": chat, "lengths": chats.turns_of(chat)[-CALLS:], "window": window}


async def main() -> None:
    hello = [{"role": "user", "content": "Hello"}]
    cases = {
        "One message": {"chat": hello, "lengths": [1] * CALLS, "window": 128_000},
        "100 messages that fit": _case(100, 1_000_000),
        "600 messages, cut to 32,000 tokens": _case(600, 32_000),
    }
    client = tomllib.loads((ROOT / "clients/python/pyproject.toml").read_text())["project"]
    rows = []
    async with processes.upstream() as models, processes.services(models) as pleat:
        variables = NO_TELEMETRY | {"PYTHONPATH": str(ROOT), "PLEAT_ADDRESS": pleat.address}
        with tempfile.NamedTemporaryFile("w") as file:
            print(json.dumps(cases), file=file, flush=True)
            for host, packages in HOSTS.items():
                python = environment(*packages, *client["dependencies"]) / "python"
                script = Path(__file__).with_name("integrations_host.py")
                output = await run(
                    python, "-P", script, host, models.address, file.name, env=variables
                )
                for case, times in json.loads(output.splitlines()[-1]).items():
                    alone, fitted = (statistics.median(each[5:]) for each in times)
                    rows.append(
                        [host, case, figure(alone), figure(fitted), f"{fitted - alone:+.1f}"]
                    )
    print(table(["Host", "Chat", "Alone, ms", "With Pleat, ms", "Added"], rows))
