"""`make up`: both services and the gateway, until Ctrl-C. What they store is kept in .cache/up."""

import json
import os
import signal
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from demo.processes import exit_on_signals, is_free
from demo.stack import model_settings, pleat, settings_for

FOLDER = Path(__file__).parents[1] / ".cache/up"
USUAL_PORTS = {
    "GATEWAY__LISTEN": 8000,
    "CONTEXT__LISTEN": 50051,
    "DISTILL__LISTEN": 50052,
    "METRICS_LISTEN": 9464,
}


def choose_ports(usual: Mapping[str, int], record: Path) -> dict[str, int]:
    """Take the ports of the first run, which took the usual ones or the next that were free.

    A browser keeps the chat under the page's address, so a new port would show an empty page.
    """
    first = json.loads(record.read_text()) if record.exists() else usual
    ports: dict[str, int] = {}
    for name in usual:
        taken = {*ports.values(), *(port for other, port in first.items() if other != name)}
        ports[name] = next(p for p in count(first[name]) if p not in taken and is_free(p))
    if not record.exists():
        record.write_text(json.dumps(ports))
    return ports


def main() -> None:
    exit_on_signals()
    FOLDER.mkdir(parents=True, exist_ok=True)
    with model_settings(window=2048) as model:
        ports = choose_ports(USUAL_PORTS, FOLDER / "ports.json")
        addresses = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
        settings = settings_for(model, FOLDER) | addresses
        with pleat(settings, FOLDER):
            site = f"http://{settings['GATEWAY__LISTEN']}"
            print(
                f"Chat        {site}",
                f"Review      {site}/review",
                f"OpenAI API  {site}/v1   (model: utility_model, which is {model['model']})",
                f"gRPC        {settings['CONTEXT__LISTEN']} (context), "
                f"{settings['DISTILL__LISTEN']} (distill)",
                f"Metrics     http://{settings['METRICS_LISTEN']}/metrics",
                f"Log         {os.path.relpath(FOLDER / 'pleat.log')}",
                "Ctrl-C stops it all.",
                sep="\n",
                flush=True,
            )
            signal.pause()


if __name__ == "__main__":
    main()
