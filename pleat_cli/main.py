"""The `pleat` command. A subcommand imports its heavy parts only when it runs."""

import argparse
import importlib
import importlib.metadata
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from pleat.errors import PleatError, StartError
from pleat_app.settings import load_settings

_COMMANDS = {
    "serve": "Run the context service, the distill service or both",
    "gateway": "Run the reference gateway and its web pages",
    "fit": "Show how a saved chat would be fitted",
    "distill": "Show the facts that a saved chat would propose",
    "facts": "Import facts that a person vouches for",
}


def main(argv: Sequence[str] | None = None) -> int:
    # gRPC's own notices are not JSON, and it reads this once, when it is imported.
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A chat may hold what a terminal cannot show.
        sys.stdout.reconfigure(errors="backslashreplace")
    argv = sys.argv[1:] if argv is None else argv
    arguments = _parser(argv).parse_args(argv)
    try:
        return int(arguments.run(arguments, load_settings(arguments.config, os.environ)))
    except StartError as error:
        for line in str(error).splitlines():
            print(f"pleat: {line}", file=sys.stderr)
        return 2
    except PleatError as error:
        print(f"pleat: {error.message} ({error.reason})", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pleat",
        description="Fit any conversation into any model's window, and distill it into facts.",
    )
    parser.add_argument("--version", action="version", version=importlib.metadata.version("pleat"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary}.")
        command.add_argument(
            "--config",
            type=Path,
            metavar="FILE",
            default=os.environ.get("PLEAT_CONFIG") or None,
            help="the settings, in TOML (default: $PLEAT_CONFIG, or none)",
        )
        if name in argv[:1]:
            module = importlib.import_module(f"pleat_cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser
