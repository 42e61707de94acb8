"""Public data that is kept beside the checkout, in ../shared. A test skips where it is absent."""

import json
from pathlib import Path
from typing import Any

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"


def shared_file(name: str) -> Path:
    """Call it inside a test: `shared_file("data/personas.jsonl")`."""
    if not (SHARED / name).exists():
        pytest.skip(f"needs ../shared/{name}, which is not part of the repository")
    return SHARED / name


def shared_lines(name: str) -> list[Any]:
    """The values of a JSON Lines file."""
    return [json.loads(line) for line in shared_file(name).read_bytes().splitlines() if line]
