"""Clear, Forget and scopes."""

import asyncio
from pathlib import Path

import pytest

from context_service.store import conversations
from pleat.context.v1 import context_pb2 as context
from tests.support.chats import (
    all_text,
    as_dicts,
    assistant,
    calls,
    labelled,
    result,
    system,
    turns,
    user,
)
from tests.support.event_loop import eventually
from tests.support.model_server import Gate, Refuse, Say
from tests.support.services import reason_of

OLD = [user("My code is QK-7731"), *turns(12)[1:]]
LONG = [*OLD, user("now")]


@pytest.fixture
async def rig(start, database_url):
    return await start(database_url=database_url)


async def forget(rig, tenant="", user="", **target):
    request = context.ForgetRequest(scope={"tenant": tenant, "user": user}, **target)
    return await rig.pleat.context.Forget(request)


def stored_bytes(sqlite_url):
    folder = Path(sqlite_url.removeprefix("sqlite:///")).parent
    return b"".join(path.read_bytes() for path in folder.iterdir())


async def test_nothing_cleared_comes_back(rig):
    await rig.fit(LONG, id="c")
    cleared = await rig.clear([system("s"), *OLD], id="c")
    assert (cleared.text, cleared.upto, cleared.covers, cleared.cleared) == ("", 24, 24, True)
    assert await rig.summary(id="c") == cleared

    edited = [system("s"), user("My code is QK-7732"), *OLD[1:]]
    fitted = await rig.fit([*edited, user("new")], id="c")
    assert as_dicts(fitted.messages) == [system("s"), user("new")]
    assert fitted.report.summary == cleared

    fitted = await rig.fit([*edited, *turns(12, start=50), user("new")], id="c")
    assert fitted.report.summary.covers == fitted.report.summary.upto > 24
    assert await rig.summary(id="c") == fitted.report.summary
    seen = all_text(fitted.messages) + rig.summariser.calls[-1].text
    assert not any(text in seen for text in ("QK-77", "SUMMARY-1", "answer 11"))


async def test_a_chat_that_branches_behind_the_marker_goes_on_from_there(rig):
    await rig.clear(OLD, id="c")
    branch = [*OLD[:2], user("instead")]
    await rig.fit(branch, id="c")
    fitted = await rig.fit([*branch, assistant("fine"), user("so")], id="c")
    assert as_dicts(fitted.messages) == [user("instead"), assistant("fine"), user("so")]
    assert fitted.report.summary.upto == 1


async def test_a_fold_that_races_a_clear_is_thrown_away(rig):
    rig.summariser.script(Say(labelled("RACED"), gate=(gate := Gate())))
    racing = asyncio.create_task(rig.fit(LONG, id="c"))
    await gate.reached()
    await rig.clear(OLD, id="c")
    gate.open()
    assert as_dicts((await racing).messages) == [user("now")]
    assert (await rig.summary(id="c")).cleared
    assert await rig.folds(result="discarded") == 1


async def test_chats_that_open_alike_share_nothing(rig):
    opening = [user("hi"), assistant("hello"), user("help")]
    await rig.fit([*opening, assistant("QK-7731"), *LONG[2:]])
    other = await rig.fit([*opening, assistant("other"), *LONG[2:]])
    assert other.report.summary.text.split()[0] == "SUMMARY-2"
    assert "QK-7731" not in all_text(other.messages)


async def test_the_same_chat_in_other_scopes_shares_nothing(rig):
    scopes = [("a:b", "c"), ("a", "b:c"), ("", ""), ("a", "")]
    fits = await asyncio.gather(*(rig.fit(LONG, id="c", tenant=t, user=u) for t, u in scopes))
    assert (
        len(rig.summariser.calls) == len({f.report.summary.at.ToNanoseconds() for f in fits}) == 4
    )


async def test_forget_deletes_its_target_and_no_more(rig):
    chats = [("a", "x", "1"), ("a", "x", "2"), ("a", "x", ""), ("a", "", "1"), ("b", "x", "1")]
    for tenant, name, id_ in chats:
        await rig.compact(LONG, id=id_, tenant=tenant, user=name)

    async def kept():
        return [bool(await rig.summary(LONG, id=i, tenant=t, user=u)) for t, u, i in chats]

    counts = await forget(rig, "a", "x", conversation_id="1")
    assert (counts.conversations, counts.checkpoints) == (1, 1)
    assert await kept() == [False, True, True, True, True]
    assert (await forget(rig, "a", "x", whole_user=True)).conversations == 2
    assert await kept() == [False, False, False, True, True]
    assert (await forget(rig, "a", "x", whole_tenant=True)).conversations == 1
    assert await kept() == [False, False, False, False, True]


@pytest.mark.parametrize("target", [{}, {"whole_user": False}, {"conversation_id": ""}])
async def test_forget_needs_a_target(rig, target):
    assert await reason_of(forget(rig, **target)) == "INVALID_REQUEST"


async def test_forget_on_another_replica_overtakes_a_running_fold(start, rig, database_url):
    other = await start(database_url=database_url)
    rig.summariser.script(Say(labelled("RACED"), gate=(gate := Gate())))
    racing = asyncio.create_task(rig.chat(LONG, id="c"))
    await gate.reached()
    await forget(other, conversation_id="c")
    gate.open()
    assert (await racing).report.dropped
    await eventually(lambda: rig.folds(result="discarded"))
    assert (await forget(other, whole_tenant=True)).conversations == 0


async def test_forgotten_text_leaves_the_files(start, sqlite_url):
    rig = await start()
    await rig.fit(LONG, id="c")
    assert b"QK-7731" in stored_bytes(sqlite_url)
    await forget(rig, conversation_id="c")
    assert b"QK-7731" not in stored_bytes(sqlite_url)
    assert b"SUMMARY-1" not in stored_bytes(sqlite_url)


async def test_a_key_reaches_neither_the_summariser_nor_the_database(start, sqlite_url):
    rig = await start()
    key = "sk-proj-" + "Zq81Lm4Xv7Tn2Bc9" * 3
    rig.summariser.script(labelled(f"The key is {key}"))
    said = user(f"Use {key} for order QK-7731. My password is Tr0ub4dor3x")
    fitted = await rig.fit([said, assistant("Trying Tr0ub4dor3x"), *LONG[2:]], id="c")
    assert list(fitted.report.details) == ["QK-7731"]
    assert key not in rig.summariser.calls[0].text
    assert b"Zq81Lm4X" not in stored_bytes(sqlite_url)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (["I said QK-7731", "Yes.", "So?", "So.", "now"], ["No", "Yes.", "So?", "So.", "now"]),
        (["now", "It is QK-7731", "Thanks"], ["now"]),
    ],
)
async def test_a_branch_keeps_a_detail_that_only_the_other_branch_repeated(rig, one, other):
    def branch(texts):
        return OLD + [(assistant if n % 2 else user)(text) for n, text in enumerate(texts)]

    first = await rig.fit(branch(one), id="c", compact=False)
    assert 0 in first.report.dropped
    assert "QK-7731" not in first.report.details
    assert "QK-7731" in (await rig.fit(branch(other), id="c", compact=False)).report.details


@pytest.mark.parametrize("shared", [5, 16])
async def test_many_chats_with_no_id_that_open_alike_do_as_well_as_with_ids(start, shared):
    rig = await start()
    opening = turns(9, size=10)[:shared]

    async def play(with_ids):
        before, dropped = len(rig.summariser.calls), 0
        for length in range(8, 30, 4):
            for n in range(12):
                own = turns(length, start=100 * (n + 1))[shared % 2 :]
                fields = {"id": str(n) if with_ids else "", "user": str(with_ids)}
                dropped += len(
                    (await rig.fit([*opening, *own, user("now")], **fields)).report.dropped
                )
        return len(rig.summariser.calls) - before, dropped

    assert await play(with_ids=False) == await play(with_ids=True)


async def test_compacts_instructions_stay_with_their_chat_when_it_has_no_id(rig):
    mine, other = ([*turns(2), user(text), assistant("OK")] for text in ("mine", "other"))
    compacted = await rig.compact(mine, "keep my salary")
    assert (await rig.fit([*mine, user("so")])).report.summary == compacted.summary
    assert not (await rig.fit([*other, user("so")])).report.HasField("summary")
    await rig.fit([*other, *LONG])
    assert "salary" not in rig.summariser.calls[-1].text


async def test_a_summary_follows_a_chat_with_no_id_however_long_it_grows(start):
    rig = await start(window=100_000)
    compacted = await rig.compact(turns(3, size=5))
    for length in (4, 9, 20, 45, 100):
        report = (await rig.fit([*turns(length, size=5), user("now")])).report
        assert report.summary == compacted.summary


@pytest.mark.parametrize("then", [[], [user("new")], [assistant("late"), user("new")]])
async def test_a_cleared_message_that_had_no_reply_stays_hidden(rig, then):
    await rig.clear([*turns(2), user("My code is QK-7731")], id="c")
    edited = [user("edited"), *turns(2)[1:], user("My code is QK-7731"), *then]
    for _ in range(2):
        sent = all_text((await rig.fit(edited, id="c")).messages)
        assert "QK-7731" not in sent and "edited" not in sent


async def test_a_password_known_only_by_its_question_is_kept_nowhere(start, sqlite_url):
    rig = await start()
    rig.summariser.script(labelled("They said Tr0ub4dor3x."))
    told = [user("Log me in"), assistant("What is your password?"), user("Tr0ub4dor3x")]
    echo = [calls("c", secret="Tr0ub4dor3x"), result("c", "ok"), assistant("Tr0ub4dor3x works")]
    report = (await rig.fit([*told, *echo, *LONG], id="c")).report
    assert report.folded
    assert "Tr0ub4dor3x" not in rig.summariser.calls[0].text + str(report)
    assert b"Tr0ub4dor3x" not in stored_bytes(sqlite_url)


async def test_a_password_in_a_calls_arguments_is_known_when_it_is_repeated(rig):
    ran = [calls("c", command="mysql --password=Zx81kQ77p"), result("c", "ok")]
    report = (await rig.fit([user("Log in"), *ran, assistant("Zx81kQ77p works"), *LONG])).report
    assert "Zx81kQ77p" not in rig.summariser.calls[0].text + str(report)


@pytest.mark.parametrize(
    "told",
    [
        [user("Log in"), calls("c", question="What is your password?"), result("c", "Zq8x7Lm2pw")],
        [user("here is my password"), user("Zq8x7Lm2pw")],
        [user("Zq8x7Lm2pw"), user("that is my password")],
    ],
)
async def test_a_password_is_known_by_the_message_before_or_after_it(rig, told):
    report = (await rig.fit([*told, assistant("Thanks"), *LONG])).report
    assert "Zq8x7Lm2pw" not in rig.summariser.calls[0].text + str(report)


@pytest.mark.parametrize("target", [{"conversation_id": "c"}, {"whole_user": True}])
async def test_forget_overtakes_a_call_whose_conversation_has_no_row_yet(
    start, database_url, target
):
    rig = await start(window=16_000, database_url=database_url)
    gate = Gate()

    async def reject_late(_):
        await gate.wait()
        return Refuse(400, "prompt is too long: 2700 tokens > 2000 maximum")

    rig.model.script(reject_late)
    racing = asyncio.create_task(rig.chat(LONG, id="c"))
    await gate.reached()
    await forget(rig, **target)
    gate.open()
    assert (await racing).message.content == "OK"
    assert not rig.summariser.calls
    assert (await forget(rig, whole_tenant=True)).conversations == 0


async def test_a_row_that_cannot_be_read_fails_its_own_chat_until_it_is_forgotten(rig, database):
    for id_ in "ab":
        await rig.fit(LONG, id=id_)
    broken = conversations.update().where(conversations.c.conversation == "id:a")
    await database.write(lambda db: db.execute(broken.values(record='{"summ')).close())
    assert await reason_of(rig.fit(LONG, id="a")) == "INTERNAL"
    assert (await rig.fit(LONG, id="b")).report.summary.covers
    assert len((await rig.pleat.client.export_context()).conversations) == 2
    assert (await forget(rig, whole_tenant=True)).conversations == 2
    assert (await rig.fit(LONG, id="a")).report.folded


async def test_export_gives_all_of_one_user_a_page_at_a_time(rig):
    for n in range(25):
        await rig.clear(OLD, id=f"{n:02}", user="x")
    summary = (await rig.fit(LONG, user="x")).report.summary
    await rig.fit(LONG, id="theirs", user="y")
    request = context.ExportRequest(scope={"user": "x"})
    first = await rig.pleat.context.Export(request)
    request.page_token = first.next_page_token
    second = await rig.pleat.context.Export(request)
    stored = {each.id: each for each in [*first.conversations, *second.conversations]}
    assert (sorted(stored), second.next_page_token) == (["", *(f"{n:02}" for n in range(25))], "")
    assert list(stored[""].summaries) == [summary]
    assert "QK-7731" in stored[""].checkpoint_json
    assert stored["07"].summaries[0].cleared
    request.page_token = "not a token"
    assert await reason_of(rig.pleat.context.Export(request)) == "INVALID_REQUEST"


async def test_retention_deletes_what_is_unused_but_never_a_clear_marker(start, database_url):
    rig = await start(database_url=database_url, retention_days=3 / 86_400)
    await rig.clear(OLD[:2], id="cleared")
    for id_ in ("cleared", "idle", "busy"):
        busy = (await rig.fit(LONG, id=id_)).report.summary

    async def expired():
        await rig.fit(LONG, id="busy")
        return not await rig.summary(id="idle") and (await rig.summary(id="cleared")).cleared

    await eventually(expired, 30)
    assert await rig.summary(id="busy") == busy
    assert "QK-7731" not in all_text((await rig.fit(LONG, id="cleared")).messages)


async def test_a_call_whose_request_is_cleared_while_it_waits_is_not_answered(rig):
    rig.summariser.script(Say(labelled("RACED"), gate=(gate := Gate())))
    racing = asyncio.create_task(rig.chat(LONG, id="c"))
    await gate.reached()
    await rig.clear(LONG, id="c")
    gate.open()
    assert await reason_of(racing) == "SUPERSEDED"
    assert not rig.model.calls
