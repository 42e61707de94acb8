"""Pleat as it is shipped: each form is built, started away from the checkout, and given work."""

import asyncio
import os
import ssl
import sys
import zipfile
from pathlib import Path

import pytest

from demo.processes import running
from demo.stack import settings_for
from pleat.client import Client
from tests.support.chats import gist, turns
from tests.support.lockers import proposing, stating
from tests.support.programs import ROOT, run

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(1200)]
UV = Path(sys.executable).with_name("uv")


@pytest.fixture
def variables(model_server, tmp_path):
    def answer(call):
        return proposing(call) if "response_format" in call.body else gist(call) or "Hello."

    model_server.model("m", window=2000, default=answer)
    settings = settings_for(model_server.settings("m"), tmp_path)
    del settings["DATABASE_URL"]  # The default must work too.
    return {f"PLEAT_{name}": value for name, value in settings.items()}


async def does_the_main_job(command, variables, tmp_path):
    context, distill = (variables[f"PLEAT_{name}__LISTEN"] for name in ("CONTEXT", "DISTILL"))
    away = ["env", "--chdir", str(tmp_path), *map(str, command)]
    serving = running(away, int(distill.split(":")[1]), tmp_path / "log", os.environ | variables)
    chat = [*turns(20), *stating(1)]
    await asyncio.to_thread(serving.__enter__)
    try:
        async with Client(context, distill, timeout=60) as client:
            report = (await client.reply(chat, model="utility_model")).report
            (proposal,) = (await client.propose(chat)).proposals
    finally:
        serving.__exit__(None, None, None)
    assert (report.attempts, report.window, report.folded) == (2, 2000, True)
    assert proposal.value == "shade1"


async def installed(source, folder):
    await run(UV, "venv", "--python", sys.executable, folder / "venv")
    await run(UV, "pip", "install", "--python", folder / "venv", "-c", "constraints.txt", source)
    return folder / "venv/bin/pleat"


async def test_the_wheel(variables, tmp_path):
    await run(UV, "build", "--out-dir", tmp_path)  # By way of the source archive.
    (wheel,) = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert "pleat/protos/pleat/context/v1/context.proto" in names
    assert "pleat_gateway/pages/index.html" in names
    await does_the_main_job([await installed(wheel, tmp_path), "serve"], variables, tmp_path)


async def test_a_git_url(variables, tmp_path):
    pleat = await installed(f"git+{ROOT.as_uri()}", tmp_path)
    await does_the_main_job([pleat, "serve"], variables, tmp_path)


async def test_the_image(variables, tmp_path):
    """Built with no engine and no registry, on Debian's Python in place of the official image."""
    buildah = ("buildah", "--storage-driver=vfs", "--root", tmp_path / "images")
    rootfs = tmp_path / "base.tar"
    await run("mmdebstrap", "--variant=apt", "--include=python3-venv", "bookworm", rootfs)
    base = (await run(*buildah, "from", "scratch")).strip()
    await run(*buildah, "add", base, rootfs, "/")
    await run(*buildah, "commit", "--rm", base, "stand-in")
    authorities = ssl.get_default_verify_paths().cafile
    trusted = f"--volume={authorities}:/etc/ssl/certs/ca-certificates.crt:ro"
    build = ("build", "--isolation=chroot", "--build-arg=BASE=localhost/stand-in", trusted)
    await run(*buildah, *build, "--tag=pleat", ".")

    container = (await run(*buildah, "from", "--pull-never", "localhost/pleat")).strip()
    inside = (
        *buildah,
        "run",
        "--isolation=chroot",
        *(f"--env={n}={v}" for n, v in variables.items()),
    )
    assert await run(*inside, container, "id", "-u") == "10001\n"
    await does_the_main_job([*inside, container, "pleat", "serve"], variables, tmp_path)
    await run(*buildah, "rm", container)
    await run(*buildah, "rmi", "--all")
