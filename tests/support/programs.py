"""Running other programs from async tests."""

import asyncio
import os
from pathlib import Path

ROOT = Path(__file__).parents[2]


async def run(*command, env=None, cwd=ROOT):
    """The output of a command that must succeed. `env` adds to this process's variables."""
    process = await asyncio.create_subprocess_exec(
        *command,
        env=os.environ | (env or {}),
        cwd=cwd,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    output, errors = (each.decode() for each in await process.communicate())
    assert process.returncode == 0, (output + errors)[-4000:]
    return output
