"""`pleat serve`: runs the services, and the gateway beside them when asked."""

import argparse

import msgspec

from pleat.config.database_url import without_password
from pleat_app.process import run_until_stopped
from pleat_app.serving import check, open_server
from pleat_app.settings import SERVICES, Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument("service", nargs="?", choices=SERVICES, help="default: both")
    what.add_argument(
        "--gateway", action="store_true", help="run both services and the gateway in one process"
    )
    parser.add_argument(
        "--check",
        action="store_true",
        help="check the settings, tokens and certificates, print the settings and exit",
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    names = [arguments.service] if arguments.service else [*SERVICES]
    if arguments.gateway:
        names.append("gateway")
    if arguments.check:
        check(settings, names)
        print(_shown(settings))
    else:
        run_until_stopped(open_server(settings, names), settings.log_level)
    return 0


def _shown(settings: Settings) -> str:
    shown = settings.model_dump(mode="json")
    urls = [(shown, "database_url"), (shown, "otlp_endpoint")]
    for table, name in urls + [(model, "api_base") for model in shown["models"].values()]:
        table[name] = table[name] and without_password(table[name])
    return msgspec.json.format(msgspec.json.encode(shown)).decode()
