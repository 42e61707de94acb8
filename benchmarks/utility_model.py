"""The options that name a model to measure, for the benchmarks of the distill service."""

import argparse
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from typing import Any

from demo.local_model import SIZES, local_model
from pleat.client import Client
from pleat_app import embedded
from pleat_app.settings import Settings

_LOCAL_WINDOW = 4096


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    options.add_argument(
        "--model", default="1.7B", help=f"a LiteLLM model string, or a local SmolLM2 of {SIZES}"
    )
    options.add_argument("--api-base")
    options.add_argument("--api-key-env")
    options.add_argument("--window", type=int)
    options.add_argument("--half", choices=("tune", "report"), default="report")
    options.add_argument("--verbose", action="store_true", help="print each result")
    return options


def half(lines: list[Any], arguments: argparse.Namespace) -> list[Any]:
    """Return the even lines, which are for tuning the prompts, or the odd ones, for reporting."""
    return lines[arguments.half == "report" :: 2]


@asynccontextmanager
async def pleat(arguments: argparse.Namespace, **others: object) -> AsyncIterator[Client]:
    """Run Pleat with that model as `measured`, which also checks proposals."""
    model = {
        name: getattr(arguments, name) for name in ("model", "api_base", "api_key_env", "window")
    }
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        if arguments.model in SIZES:
            local = stack.enter_context(local_model(arguments.model, _LOCAL_WINDOW))
            model = {"model": f"ollama_chat/{local.name}", "api_base": local.url}
        settings = {
            "database_url": f"sqlite:///{folder}/pleat.db",
            "distill": {"check_model": "measured"},
            "models": {"measured": model, **others},
        }
        async with embedded(Settings.model_validate(settings)) as client:
            yield client
