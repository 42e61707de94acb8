"""Programs and models that are fetched once, into the user's cache folder."""

import asyncio
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import rattler
from rich.console import Console

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pleat"

progress = Console(stderr=True, highlight=False)


def installed(package: str) -> Path:
    """The folder of a conda-forge package's programs. It needs neither conda nor root."""
    name = package.split()[0]
    with once(name) as needed:
        if needed:
            progress.print(f"Installing {name} from conda-forge into {CACHE}")
            asyncio.run(_install(package, CACHE / name))
    return CACHE / name / "bin"


@contextmanager
def once(step: str) -> Iterator[bool]:
    """Say whether a step is still to be done. One that was interrupted is done again."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{step}.done").open("a") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        needed = marker.seek(0, os.SEEK_END) == 0
        yield needed
        if needed:
            marker.write("done\n")


async def _install(package: str, folder: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [package],
        gateway=rattler.Gateway(cache_dir=CACHE / "conda"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, folder, cache_dir=CACHE / "conda/packages")
