"""What Pleat 0.1 stored opens whole, and is used. `stored_formats/0.1/write.py` wrote it."""

import contextlib
import json
import sqlite3
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest

from pleat.client import as_dict
from tests.support.chats import all_text, assistant, turns, user

FOLDER = Path(__file__).parent / "stored_formats/0.1"
CHATS = json.loads((FOLDER / "chats.json").read_text())


def restore(url, api_base):
    """Load 0.1's dump, with its model server moved to `api_base`. Return 0.1's answers."""
    name = url.partition(":")[0]
    answers = json.loads((FOLDER / f"{name}.json").read_text())
    dump = (FOLDER / f"{name}.sql").read_text().replace(answers["api_base"], api_base)
    if name == "sqlite":
        with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
            database.executescript(dump)
    else:
        with psycopg.connect(url) as database:
            database.execute(dump)
    return answers


@pytest.fixture
async def old(serve, model_server, database_url):
    windows = {"m": 2000, "s": 16000, "utility_model": 16000, "learned": 8000, "reported": 8000}
    scripted = {name: model_server.model(name) for name in windows}
    models = {name: model_server.settings(name, window=size) for name, size in windows.items()}
    answers = restore(database_url, models["m"]["api_base"])
    pleat = await serve(
        database_url=database_url,
        models=models,
        context={"compact_model": "s", "background_folds": False},
    )
    client = pleat.client.using(tenant="shop", user="ana")
    return SimpleNamespace(client=client, answers=answers, models=scripted)


def as_in(old, new):
    """`new` without the fields that were added since `old` was written."""
    if isinstance(old, dict):
        return {key: as_in(old[key], new.get(key)) for key in old}
    if isinstance(old, list):
        return [as_in(*pair) for pair in zip(old, new, strict=True)]
    return new


def assert_same(old, proto):
    assert as_in(old, as_dict(proto)) == old


@pytest.mark.parametrize("name", ["folded", "no id"])
async def test_a_summary_is_sent_and_not_written_again(old, name):
    before = old.answers[name]
    fitted = await old.client.fit(CHATS[name], model="m", **before["options"])

    assert_same(before["report"]["summary"], fitted.report.summary)
    assert fitted.report.summary.text in all_text(fitted.messages)
    assert not old.models["s"].calls


async def test_the_next_fold_builds_on_a_summary_and_follows_its_instructions(old):
    before = old.answers["compacted"]
    assert_same(before, await old.client.get_summary(conversation_id="compacted"))

    old.models["s"].default = "The user asked many questions about a cat, a mat and some tea."
    longer = [*CHATS["compacted"], *turns(8, 150), user("And now?")]
    fitted = await old.client.fit(longer, model="m", conversation_id="compacted")
    assert fitted.report.summary.covers > before["covers"]
    assert before["text"] in old.models["s"].calls[0].text
    assert "Keep the colours." in old.models["s"].calls[0].text


@pytest.mark.parametrize("name", ["dropped", "shortened"])
async def test_the_same_messages_stay_cut(old, name):
    before = old.answers[name]
    report = (await old.client.fit(CHATS[name], model="m", **before["options"])).report
    assert list(report.dropped) == before["report"]["dropped"]
    assert list(report.shortened) == before["report"]["shortened"]


async def test_cleared_messages_stay_hidden(old):
    chat = [*CHATS["cleared"], user("Which locker is mine?")]
    fitted = await old.client.fit(chat, model="m", conversation_id="cleared")
    assert_same(old.answers["cleared"], fitted.report.summary)
    assert "4471" not in all_text(fitted.messages)
    assert "Be brief." in all_text(fitted.messages)


async def test_learned_windows_hold_for_those_who_learned_them(old):
    async def windows(client):
        fits = [await client.fit([user("Hi")], model=name) for name in ("learned", "reported")]
        return [fitted.report.window for fitted in fits]

    assert await windows(old.client) == [1500, 1200]
    assert await windows(old.client.using(tenant="other")) == [1500, 8000]


async def test_facts_and_proposals_are_whole(old):
    proposals = (await old.client.list_proposals()).proposals
    assert len({proposal.status for proposal in proposals}) == 5
    for name, found in (("facts", await old.client.list_facts()), ("proposals", proposals)):
        assert as_in(old.answers[name], list(map(as_dict, found))) == old.answers[name]
    (other,) = await old.client.using(tenant="other").list_facts()
    assert other.value == "Porto"


async def test_waiting_proposals_can_be_decided(old):
    (pending,) = (await old.client.list_proposals("pending")).proposals
    (stale,) = (await old.client.list_proposals("stale")).proposals
    for proposal in (pending, stale):
        await old.client.resolve_proposal(proposal.id, "approve")

    history = {f.value: [each.value for each in f.history] for f in await old.client.list_facts()}
    assert history["S"] == ["M", "Large", "S"]
    assert history["a cat named Momo"] == ["a cat named Momo"]


async def test_what_was_read_known_or_refused_is_not_proposed_again(old):
    model = old.models["utility_model"]
    await old.client.propose(CHATS["said"], conversation_id="said")
    assert not model.calls

    facts = [("diet", "vegan"), ("mood", "tired"), ("allergy", "nuts"), ("job", "baker")]
    model.script(json.dumps([{"name": n, "value": v, "turns": [0]} for n, v in facts]))
    chat = [user("I am a vegan baker, tired, with an allergy to nuts."), assistant("I see.")]
    assert [proposal.value for proposal in (await old.client.propose(chat)).proposals] == ["baker"]


async def test_all_of_it_can_be_forgotten(old):
    context = await old.client.forget_context(whole_tenant=True)
    await old.client.forget_facts(whole_tenant=True)

    assert context.conversations == 7
    assert await old.client.get_summary(conversation_id="folded") is None
    assert (await old.client.fit([user("Hi")], model="reported")).report.window == 8000
    assert await old.client.list_facts() == []
    assert len(await old.client.using(tenant="other").list_facts()) == 1
