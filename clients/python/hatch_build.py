"""Builds `pleat-client` from the repository's own files, so that none exists twice."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PARTS = (
    "pleat/__init__.py",
    "pleat/py.typed",
    "pleat/errors.py",
    "pleat/client",
    "pleat/integrations",
    "pleat/formats/__init__.py",
    "pleat/formats/json_fields.py",
    "pleat/formats/openai.py",
    "pleat/formats/usage.py",
    "pleat/chat",
    "pleat/context",
    "pleat/distill",
)


class ClientFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        here = Path(self.root)
        # A source archive holds its own copies, and has this file that a checkout lacks.
        source = here if (here / "PKG-INFO").exists() else here.parents[1]
        build_data["force_include"] |= {str(source / part): part for part in PARTS}
