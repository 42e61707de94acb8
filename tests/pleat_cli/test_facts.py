import asyncio
import json
from datetime import UTC, datetime

import pytest

from pleat_cli.main import main

CITY = {"name": "city", "value": "Zürich"}
SIZE = {"name": "shoe size", "value": "42"}
# The fields that `Memory.get_all` gives in mem0 2.2.
MEMORY = {
    "id": "0c1f",
    "memory": "Is vegetarian",
    "hash": "9a7b",
    "metadata": None,
    "created_at": "2025-03-01T10:00:00.123456-08:00",
    "updated_at": None,
    "user_id": "ana",
}


@pytest.fixture
def run(tmp_path, sqlite_url, monkeypatch, capsys):
    monkeypatch.setenv("PLEAT_DATABASE_URL", sqlite_url)
    monkeypatch.chdir(tmp_path)

    async def run(content, *options):
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        (tmp_path / "facts.json").write_bytes(text.encode())
        status = await asyncio.to_thread(main, ["facts", "import", "facts.json", *options])
        output = capsys.readouterr()
        return output.err if status else output.out

    return run


@pytest.fixture
async def stored(serve):
    """Lists a user's facts through a service that is running during the import."""
    client = (await serve("distill")).client
    return lambda user, tenant="": client.using(tenant=tenant, user=user).list_facts()


@pytest.mark.parametrize(
    "content",
    [
        [CITY, SIZE],
        {"facts": [CITY, SIZE]},
        f"\ufeff{json.dumps(CITY)}\r\n\r\n{json.dumps(SIZE)}\r\n",
        [{"Name": " city", "VALUE": "Zürich ", "Expires At": ""}, SIZE | {"value": 42}],
    ],
)
async def test_each_form_gives_the_same_facts_and_a_repeat_adds_none(run, stored, content):
    scope = "--tenant", "shop", "--user", "ana"
    assert (await run(content, *scope)).startswith("2 added, 0 already known")
    assert (await run(content, *scope)).startswith("0 added, 2 already known")
    facts = await stored("ana", "shop")
    assert [{"name": fact.name, "value": fact.value} for fact in facts] == [CITY, SIZE]


async def test_mem0s_memories_go_to_their_own_users_with_their_times(run, stored):
    hosted = {"memory": "Runs", "userId": "bo", "categories": ["sports"]}
    memories = [MEMORY, hosted | {"expirationDate": "2099-01-31"}]
    assert "For 2 users" in await run({"count": 2, "next": None, "results": memories})

    (diet,), (sport,) = await stored("ana"), await stored("bo")
    assert (diet.name, diet.value, sport.name) == ("memory", "Is vegetarian", "sports")
    assert diet.history[0].said_at.ToDatetime(UTC) == datetime.fromisoformat(MEMORY["created_at"])
    assert sport.expires_at.ToDatetime() == datetime(2099, 2, 1)


async def test_a_secret_is_withheld_and_named_by_its_place_in_a_later_batch(run, stored):
    facts = [{"name": "locker", "value": f"number {n}"} for n in range(2100)]
    output = await run([*facts, {"name": "password", "value": "hunter22"}], "--json")
    counts = {"added": 2100, "known": 0, "withheld": ["facts.json, item 2101"], "users": 1}
    assert json.loads(output) == counts
    assert len(await stored("")) == 2100


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        ({"name": "city", "user": "ana"}, [], "item 2: `value` is missing"),
        (MEMORY | {"memory": "x" * 501}, [], "item 2: `memory` must have at most 500"),
        (MEMORY | {"memory": ["a"]}, [], "item 2: `memory` must be a string"),
        (CITY | {"expires_at": "01/02/2030"}, [], "item 2: `expires_at` is '01/02/2030'"),
        ("Is vegetarian", [], "item 2 must be an object"),
        (CITY, [], "item 2 names no user"),
        (MEMORY | {"user_id": "bo"}, ["--user", "ana"], "item 2 belongs to user 'bo'"),
    ],
)
async def test_a_bad_record_is_named_and_nothing_is_stored(run, stored, second, options, message):
    assert message in await run([MEMORY, second], *options)
    assert await stored("ana") == []
