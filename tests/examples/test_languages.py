"""Each language's example, with a generated client, against a real `pleat serve`."""

import re

import pytest

from tests.support.programs import ROOT, run

TOKEN = "a-token-for-the-examples"
PRINTED = """\
Fit: \\d messages, \\d+ of 2000 tokens
Lentil soup, nearly every time\\.
Finished: stop
Proposed: diet = vegetarian
Refused: INVALID_REQUEST: prompt\\.conversation"""


@pytest.fixture
async def variables(spawn, model_server):
    proposals = '[{"name": "diet", "value": "vegetarian", "turns": [0]}]'
    model_server.model("m", window=2000).script("Lentil soup, nearly every time.", proposals)
    pleat = await spawn(
        models={"utility_model": model_server.settings("m")},
        access={"tokens": {"example": {"token_env": "TOKEN"}}},
        env={"TOKEN": TOKEN},
    )
    addresses = {f"{name.upper()}_ADDRESS": address for name, address in pleat.addresses.items()}
    return addresses | {"PLEAT_TOKEN": TOKEN}


@pytest.mark.node
@pytest.mark.timeout(600)
async def test_typescript(variables):
    folder = ROOT / "examples/typescript"
    await run("make", "clients-typescript")
    await run("npm", "run", "check", cwd=folder)
    assert re.match(PRINTED, await run("npm", "--silent", "start", cwd=folder, env=variables))


@pytest.mark.go
@pytest.mark.timeout(600)
async def test_go(variables, tmp_path):
    await run("make", "clients-go")
    folder = tmp_path / "src/pleat"
    folder.parent.mkdir()
    folder.symlink_to(ROOT / "examples/go")
    # Debian's libraries are found only in GOPATH mode.
    gopath = {"GO111MODULE": "off", "GOPATH": f"{tmp_path}:/usr/share/gocode", "GOFLAGS": ""}
    assert re.match(PRINTED, await run("go", "run", "pleat", cwd=tmp_path, env=variables | gopath))
