"""One tenant's trouble stays its own."""

import asyncio
import base64
import random

import pytest

from pleat.client import PleatError, Reason
from pleat.context.v1 import context_pb2 as context
from tests.support.chats import assistant, gist, system, turns, user, words
from tests.support.lying import ECHO, holds_junk, lying, noisy_turn
from tests.support.model_server import Refuse, Say

WINDOW = 6000
HISTORY = [*turns(20), user("now")]  # 4,400 tokens.


@pytest.fixture
def start(serve, model_server):
    """Returns a function that gives a tenant's client."""

    async def start(window=WINDOW, **settings):
        model_server.model("m", window=window, strict=True)
        model_server.model("s", window=window, strict=True, default=gist)
        models = {name: model_server.settings(name, window=window, retries=0) for name in "ms"}
        pleat = await serve("context", context={"compact_model": "s", **settings}, models=models)
        return lambda tenant: pleat.client.using(tenant=tenant, user="u")

    return start


async def is_untouched(client):
    reply = await client.reply(HISTORY, model="m")
    report = reply.report
    stated = report.window_source == context.WINDOW_SOURCE_SETTINGS
    return stated and report.attempts == 1 and report.tokens_after == report.tokens_before


@pytest.mark.parametrize(
    "options",
    [
        {"params": {"stop": [ECHO]}},
        {"params": {"response_format": {"type": ECHO}}},
        {"tools": [{"type": "function", "function": {"name": "f", "description": ECHO}}]},
        {"facts": [ECHO]},
    ],
    ids=["stop", "format", "tool", "fact"],
)
async def test_an_echo_of_the_request_fails_only_that_call(start, model_server, options):
    tenant = await start(background_folds=False)
    model_server.model().script(Refuse(400, f"Invalid value: '{ECHO}'"))
    with pytest.raises(PleatError) as caught:
        await tenant("a").reply(HISTORY, model="m", **options)
    assert caught.value.reason is Reason.MODEL_REJECTED
    assert await is_untouched(tenant("a"))
    assert await is_untouched(tenant("b"))


async def test_a_window_that_no_retry_confirmed_is_not_kept(start, model_server):
    tenant = await start(background_folds=False)
    stray = Refuse(400, "prompt is too long: 4400 tokens > 2000 maximum")
    model_server.model().script(stray, Refuse(400, "Blocked."))
    with pytest.raises(PleatError):
        await tenant("a").reply(HISTORY, model="m")
    assert await is_untouched(tenant("a"))


PDF = base64.b64encode(b"%PDF-1.4 not much").decode()
FILE = {"type": "file", "file": {"file_data": f"data:application/pdf;base64,{PDF}"}}
DIGITS = "\n".join(f"{n * 7919},{n * 104_729}" for n in range(1000, 1600))


@pytest.mark.parametrize(
    ("content", "billed"),
    [
        ([{"type": "text", "text": words(9000)}, FILE], lambda call: 54_000),
        (DIGITS, lambda call: len(call.text)),
        (words(3000), lambda call: call.tokens * 10),
    ],
    ids=["pdf", "digits", "tenfold"],
)
async def test_odd_usage_leaves_other_counts_alone(start, model_server, content, billed):
    tenant = await start(window=100_000)
    document = [user(words(40_000))]
    before = (await tenant("b").fit(document, model="m")).report.tokens_after
    model_server.model(default=lambda call: Say("OK", input_tokens=billed(call)))
    for chat in range(6):
        await tenant("a").reply([user(content)], model="m", conversation_id=str(chat))
        if chat == 0:
            assert (await tenant("a").fit(document, model="m")).report.tokens_after == before
    assert (await tenant("b").fit(document, model="m")).report.tokens_after == before


@pytest.mark.parametrize("seed", range(4))
async def test_a_lying_server_fails_no_quiet_tenant_and_no_junk_is_kept(start, model_server, seed):
    chance = random.Random(seed)
    tenant = await start(background_folds=bool(seed % 2))
    model = model_server.model("m", default=lying(chance, lambda _: words(80)))
    summariser = model_server.model("s", default=lying(chance, gist, summarises=True))

    async def quiet(name, chat):
        messages = [system("Be brief.")]
        for turn in range(14):
            messages.append(user(f"question {turn}: {words(chance.choice([50, 900, 2500]), turn)}"))
            reply = await tenant(name).reply(messages, model="m", conversation_id=chat)
            assert reply.report.window >= 1024
            messages.append(assistant(f"answer {turn}: {reply.message['content']}"))

    async def noisy(name, chat):
        messages = []
        for turn in range(14):
            message, params = noisy_turn(chance, turn)
            try:
                reply = await tenant(name).reply(
                    [*messages, message], model="m", conversation_id=chat, params=params
                )
            except PleatError as error:
                failures.append(error.reason)
            else:
                messages += message, assistant(f"answer {turn}: {reply.message['content']}")

    failures = []
    stories = {"a": quiet, "b": quiet, "x": noisy, "y": noisy, "z": noisy}
    await asyncio.gather(*(story(name, c) for name, story in stories.items() for c in ("1", "")))
    assert failures
    assert set(failures) <= {Reason.CONTEXT_FULL, Reason.MODEL_REJECTED}
    exports = [await tenant(name).export_context() for name in stories]
    stored = [each for export in exports for each in export.conversations]
    assert any(each.summaries for each in stored)
    assert not any(holds_junk(each.checkpoint_json) for each in stored)
    assert not any(holds_junk(call.text) for call in model.calls + summariser.calls)
