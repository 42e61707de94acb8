"""`make demo`: a chat overflows a real model, gets its answer, and gives facts to approve."""

import asyncio
import json
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from demo.processes import exit_on_signals
from demo.stack import OWN_MODEL, model_settings, pleat, settings_for
from demo.tour import fit_and_answer, propose_and_decide, show_metrics
from pleat.client import Client, PleatError
from pleat_cli.terminal import console

WINDOW, UTILITY_WINDOW = 1536, 4096
_OWN = f"Model: {OWN_MODEL}, of whose window the chat may use {WINDOW:,} tokens."
_LOCAL = f"""\
Model: SmolLM2-360M. It is tiny, so its words are crude.
For the chat, Ollama gives it {WINDOW:,} tokens, which Pleat is not told.
For summaries and facts, a second Ollama gives it {UTILITY_WINDOW:,}.
To use your own: PLEAT_DEMO_MODEL=openai/gpt-6-luna make demo"""


async def tour(settings: dict[str, str]) -> None:
    async with Client(settings["CONTEXT__LISTEN"], settings["DISTILL__LISTEN"]) as client:
        user = client.using(tenant="demo", user="user-1")
        # A real model's window may cost dollars to overflow, so the request narrows it.
        await fit_and_answer(user, window=WINDOW if OWN_MODEL else None)
        await propose_and_decide(user)


def main() -> None:
    exit_on_signals()
    started = time.monotonic()
    with (
        model_settings(WINDOW) as model,
        model_settings(UTILITY_WINDOW) as utility_model,
        tempfile.TemporaryDirectory() as name,
    ):
        model.pop("window", None)  # So that the server has to reject the prompt.
        console.print(_OWN if OWN_MODEL else _LOCAL)
        settings = settings_for(utility_model, Path(name)) | {
            "MODELS__ASSISTANT": json.dumps(model),
            "CONTEXT__COMPACT_MODEL": "utility_model",
            "CONTEXT__BACKGROUND_FOLDS": "false",
        }
        with pleat(settings, Path(name)):
            try:
                asyncio.run(tour(settings))
            except PleatError as error:
                sys.exit(f"{error.reason}: {error.message}")
            with urllib.request.urlopen(f"http://{settings['METRICS_LISTEN']}/metrics") as page:
                show_metrics(page.read().decode())
    console.print(f"\nDone in {time.monotonic() - started:.0f} s. `make up` serves the chat page.")


if __name__ == "__main__":
    main()
