"""Wrote the files beside it, by using Pleat 0.1 through its client. They never change.

    git worktree add ../pleat-0.1 8da0b9e && cd ../pleat-0.1 && make install
    PYTHONPATH=. .venv/bin/python ../pleat/tests/stored_formats/0.1/write.py

The imports are those of that commit. For each database it writes a dump, and a JSON file of
what 0.1 answered. `chats.json` holds the conversations.
"""

import asyncio
import contextlib
import json
import re
import sqlite3
import subprocess
import tempfile
from pathlib import Path

from pleat.client import as_dict
from tests.distill_service.answers import answer
from tests.support.chats import assistant, system, tool_rounds, turns, user
from tests.support.model_server import ModelServer
from tests.support.postgres import Postgres
from tests.support.services import in_process

HERE = Path(__file__).parent
CENTURY = 100 * 365 * 86400
IMAGE = {"type": "image_url", "image_url": {"url": "https://example.com/a.png", "detail": "low"}}
CHATS = {
    "folded": [
        system("Be brief."),
        user([{"type": "text", "text": "Größe? 你好"}, IMAGE]) | {"name": "ana"},
        *tool_rounds(1, 20),
        assistant("Size M.") | {"reasoning_content": "Look it up."},
        *turns(7, 150),
        user("And now?"),
    ],
    "no id": [*turns(7, 150, start=20), user("And now?")],
    "compacted": turns(3, 40, start=40),
    "dropped": [*turns(7, 150, start=60), user("And now?")],
    "shortened": [user("Read both."), *tool_rounds(2, 1100)],
    "cleared": [system("Be brief."), user("My locker is 4471."), assistant("Noted.")],
    "said": [user("I live in Zürich."), assistant("Nice. Any pets?"), user("A cat named Momo.")],
}


async def use_context(client, server):
    summaries = iter(range(1, 100))
    server.model("s").default = lambda _: f"The user asked about cats, part {next(summaries)}."
    fits = {
        "folded": {"conversation_id": "folded"},
        "no id": {},
        "dropped": {"conversation_id": "dropped", "compact": False},
        "shortened": {"conversation_id": "shortened"},
    }
    answers = {}
    for name, options in fits.items():
        await client.fit(CHATS[name], model="m", **options)
        report = (await client.fit(CHATS[name], model="m", **options)).report
        answers[name] = {"options": options, "report": as_dict(report)}
    compacted = await client.compact(
        CHATS["compacted"], model="m", conversation_id="compacted", instructions="Keep the colours."
    )
    answers["compacted"] = as_dict(compacted.summary)
    answers["cleared"] = as_dict(await client.clear(CHATS["cleared"], conversation_id="cleared"))

    server.model("learned", window=1500)
    await client.reply(CHATS["dropped"], model="learned", compact=False)
    fitted = await client.fit(CHATS["dropped"], model="reported", compact=False)
    rejection = (fitted, 400, "This model's maximum context length is 1200 tokens.")
    await client.fit(CHATS["dropped"], model="reported", compact=False, rejection=rejection)
    return answers


async def use_distill(client, server):
    model = server.model("u")

    async def propose(name, value, decision=None, by=client, **options):
        model.script(answer((name, value, 0)))
        said = [user(f"My {name} is {value}.")]
        (proposal,) = (await by.propose(said, conversation_id=f"{name} {value}")).proposals
        if decision:
            await by.resolve_proposal(proposal.id, decision, reviewer="reviewer-1", **options)
        return proposal

    model.script(answer(("city", "Zürich", 0), ("pet", "a cat named Momo", 2)))
    city, _ = (await client.propose(CHATS["said"], conversation_id="said")).proposals
    await client.resolve_proposal(city.id, "approve", reviewer="reviewer-1")
    await propose("size", "M", "approve")
    stale = await propose("size", "S")
    await propose("size", "L", "approve", edited_value="Large", note="Checked the order.")
    await client.resolve_proposal(stale.id, "approve")
    await propose("allergy", "nuts", "approve")
    await propose("allergy", "milk", "approve", keep_both=True)
    await propose("diet", "vegan", "reject", note="Said of a friend.")
    await propose("mood", "tired", "dismiss")
    await propose("city", "Porto", "approve", by=client.using(tenant="other"))
    return {
        "facts": [as_dict(fact) for fact in await client.list_facts()],
        "proposals": [as_dict(each) for each in (await client.list_proposals()).proposals],
    }


async def use(url, name):
    with ModelServer() as server:
        models = {
            "m": server.settings("m", window=2000),
            "s": server.settings("s", window=16000),
            "utility_model": server.settings("u", window=16000),
            "learned": server.settings("learned", window=8000, learned_ttl=CENTURY),
            "reported": server.settings("reported", window=8000, learned_ttl=CENTURY),
        }
        context = {"compact_model": "s", "background_folds": False}
        async with in_process(database_url=url, models=models, context=context) as pleat:
            client = pleat.client.using(tenant="shop", user="ana")
            answers = await use_context(client, server) | await use_distill(client, server)
    write_json(f"{name}.json", {"api_base": models["m"]["api_base"], **answers})


def write_json(name, value):
    lines = (f"{json.dumps(key)}: {json.dumps(each)}" for key, each in value.items())
    (HERE / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    write_json("chats.json", CHATS)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(use(f"sqlite:///{folder}/pleat.db", "sqlite"))
        with contextlib.closing(sqlite3.connect(f"{folder}/pleat.db")) as database:
            (HERE / "sqlite.sql").write_text("\n".join(database.iterdump()) + "\n")
    with Postgres() as postgres:
        asyncio.run(use(url := postgres.new_database(), "postgresql"))
        dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", url], text=True)
        # Without comments and psql's own commands, any driver can run it.
        (HERE / "postgresql.sql").write_text(re.sub(r"(?m)^(--.*|\\.*|)\n", "", dump))


if __name__ == "__main__":
    main()
