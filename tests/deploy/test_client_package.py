"""`pleat-client`: built, installed beside what its users already run, and given work."""

import asyncio
import sys
import tomllib
import zipfile

import pytest

from tests.support.environments import NO_TELEMETRY, UV
from tests.support.programs import ROOT, run
from tests.support.services import SERVICES

FOLDER = ROOT / "clients/python"
CALLER = """
import asyncio, importlib.util, sys
from google.protobuf import __version__ as protobuf
import pleat.context.v1.context_pb2_grpc, pleat.distill.v1.distill_pb2_grpc
from pleat.client import Client, PleatError, SyncClient, as_dict

assert not importlib.util.find_spec("pleat.server")
addresses, hi = sys.argv[1:3], [{"role": "user", "content": "Hi"}]

async def main():
    async with Client(*addresses) as client:
        return await client.reply(hi, model="m")

with SyncClient(*addresses) as client:
    assert as_dict(client.fit(hi, model="m").report)["dropped"] == client.list_facts() == []
    try:
        client.reply(hi, model="other")
    except PleatError as error:
        print(protobuf.split(".")[0], asyncio.run(main()).message["content"], error.reason)
"""
FLASK_SITE = """
import sys
from concurrent.futures import ThreadPoolExecutor
from flask import Flask
from pleat.client import SyncClient

site, client = Flask("site"), SyncClient(*sys.argv[1:3])

@site.get("/<user>")
def answer(user):
    reply = client.using(user=user).reply([{"role": "user", "content": "Hi"}], model="m")
    return reply.message["content"]

with ThreadPoolExecutor(8) as pool:
    print(*set(pool.map(lambda n: site.test_client().get(f"/{n}").text, range(40))))
"""


def test_it_has_the_server_s_version():
    ours, theirs = (tomllib.loads((at / "pyproject.toml").read_text()) for at in (FOLDER, ROOT))
    assert ours["project"]["version"] == theirs["project"]["version"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    out = tmp_path_factory.mktemp("wheel")
    asyncio.run(run(UV, "build", FOLDER, "--out-dir", out))  # By way of the source archive.
    return next(out.glob("*.whl"))


@pytest.fixture
async def install(serve, model_server, tmp_path):
    """Installs into a new environment, and gives a way to run a script there."""
    model_server.model("m", default="Hello")
    addresses = (await serve(models={"m": model_server.settings("m")})).addresses

    async def python(script):
        command = (tmp_path / "bin/python", "-c", script, *map(addresses.get, SERVICES))
        return (await run(*command, env=NO_TELEMETRY, cwd=tmp_path)).split()

    async def install(*arguments):
        await run(UV, "venv", "--allow-existing", "--python", sys.executable, tmp_path)
        await run(UV, "pip", "install", "--python", tmp_path, *arguments)
        return python

    return install


@pytest.mark.packaging
def test_the_wheel_holds_the_client_alone(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[1] for name in names if name.startswith("pleat/")} == {
        *("__init__.py", "py.typed", "errors.py"),
        *("client", "integrations", "formats", "chat", "context", "distill"),
    }
    assert not [name for name in names if name.endswith(".pyc")]


@pytest.mark.packaging
@pytest.mark.parametrize("major", ["6", "7"])
async def test_it_runs_on_each_protobuf(install, wheel, major):
    python = await install(wheel, f"protobuf=={major}.*")
    assert await python(CALLER) == [major, "Hello", "UNKNOWN_MODEL"]


@pytest.mark.packaging
async def test_it_runs_on_the_oldest_libraries_that_it_allows(install, wheel):
    needs = tomllib.loads((FOLDER / "pyproject.toml").read_text())["project"]["dependencies"]
    python = await install(wheel, *needs, "--resolution=lowest-direct", "--only-binary=:all:")
    assert await python(CALLER) == ["5", "Hello", "UNKNOWN_MODEL"]


@pytest.mark.packaging
async def test_it_installs_from_a_git_url_and_serves_a_flask_site(install):
    python = await install(f"git+{ROOT.as_uri()}#subdirectory=clients/python", "flask")
    assert await python(FLASK_SITE) == ["Hello"]


@pytest.mark.hosts
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("host", "module"),
    [("litellm[proxy]", "litellm"), ("langchain", "langchain.agents"), ("mem0ai", "mem0")],
)
async def test_it_installs_beside_a_host_and_changes_none_of_its_packages(
    install, wheel, host, module, tmp_path
):
    async def packages():
        return set((await run(UV, "pip", "freeze", "--python", tmp_path)).splitlines())

    await install(host)
    before = await packages()
    python = await install(host, wheel)
    assert before <= await packages()
    in_its_folder = f"import os; os.environ['MEM0_DIR'] = '.'; import {module}"
    assert (await python(in_its_folder + CALLER))[-2:] == ["Hello", "UNKNOWN_MODEL"]
