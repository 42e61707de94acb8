"""`pleat gateway`: serves the gateway alone, in front of services that it calls over gRPC."""

import argparse

from pleat_app.gateway import serve_gateway
from pleat_app.process import run_until_stopped
from pleat_app.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has only the settings."""


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    run_until_stopped(serve_gateway(settings), settings.log_level)
    return 0
