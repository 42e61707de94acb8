"""When the model server says no."""

import json

import pytest

from pleat.chat.v1 import chat_pb2 as chat
from pleat.context.v1 import context_pb2 as context
from pleat.models.limits import MAX_ATTEMPTS
from pleat.models.windows import learned
from tests.support.chats import (
    as_dicts,
    assistant,
    calls,
    gist,
    labelled,
    result,
    turns,
    user,
    words,
)
from tests.support.event_loop import eventually
from tests.support.model_server import Raw, Refuse, Say, count
from tests.support.services import reason_of
from tests.support.shared import shared_lines

FULL = Refuse(400, "The input is longer than the context length.")
HISTORY = [*turns(20), user("now")]  # 4,400 tokens.
WITH_RESULT = [*turns(5), user("read"), calls("c"), result("c", words(3000))]
TOOLS = [chat.Tool(name="look_up")]


def overflow(window, tokens):
    return json.dumps({"error": f"prompt is too long: {tokens} tokens > {window} maximum"})


@pytest.mark.parametrize("rejection", [FULL, Refuse(413, "Request Entity Too Large")])
async def test_each_rejection_gives_a_smaller_prompt_with_the_same_tools(start, rejection):
    rig = await start(window=16_000)
    rig.model.script(rejection, rejection)
    events = [e async for e in rig.stream(WITH_RESULT, tools=TOOLS)]
    kinds = [event.WhichOneof("event") for event in events]
    assert kinds == ["fitted", "fitted", "fitted", "delta", "done"]
    first, second, third = (event.fitted for event in events[:3])
    assert first.tokens_after > second.tokens_after > third.tokens_after
    assert list(second.shortened) == [12]
    assert (third.attempts, third.window_source) == (3, context.WINDOW_SOURCE_SETTINGS)
    assert all(call.body["tools"] for call in rig.model.calls)
    assert await rig.pleat.metric("pleat_context_rejections_total") == 2
    assert await rig.pleat.metric("pleat_context_fits_total") == 1


async def test_what_one_model_rejected_is_still_sent_to_another(start):
    rig = await start(window=16_000)  # Which is the summariser's too.
    rig.model.script(FULL)
    assert (await rig.chat(HISTORY, compact=False)).report.dropped
    assert (await rig.fit(HISTORY, compact=False)).report.dropped
    assert not (await rig.fit(HISTORY, compact=False, model="s")).report.dropped


async def test_a_named_window_is_kept_across_a_restart(start):
    rig = await start(window=128_000, served=2000)
    report = (await rig.chat(HISTORY)).report
    assert (report.attempts, report.window, report.folded) == (2, 2000, True)
    await rig.stop()
    rig = await start(window=128_000, served=2000)
    report = (await rig.chat([user("another"), *HISTORY[1:]])).report
    assert (report.attempts, report.window_source) == (1, context.WINDOW_SOURCE_LEARNED)


@pytest.mark.parametrize("compact", [True, False])
@pytest.mark.parametrize("messages", [turns(150), [*WITH_RESULT[:-1], result("c", words(30_000))]])
async def test_an_unnamed_window_is_found_in_bounded_steps_and_not_stored(start, messages, compact):
    rig = await start(window=128_000, served=1500)
    rig.model.names_window = False
    messages = [*messages, *turns(1), user("now")]
    report = (await rig.chat(messages, compact=compact, id="c")).report
    assert (report.window, report.window_source) == (128_000, context.WINDOW_SOURCE_SETTINGS)
    assert (await rig.chat(messages, compact=compact, id="c")).report.attempts == 1


async def test_retries_are_bounded(start):
    rig = await start(window=16_000)
    rig.model.default = FULL
    assert await reason_of(rig.stream(WITH_RESULT, tools=TOOLS)) == "CONTEXT_FULL"
    sizes = [call.tokens for call in rig.model.calls]
    assert sizes == sorted(set(sizes), reverse=True)
    assert len(sizes) <= MAX_ATTEMPTS
    assert await rig.pleat.metric("pleat_context_fits_total", outcome="failed") == 1


async def test_an_overflow_inside_a_stream_is_retried_only_before_text(start):
    rig = await start(window=16_000)
    rig.model.script(Say(fault=FULL), "Second")
    assert (await rig.chat(WITH_RESULT)).message.content == "Second"
    rig.model.script(Say("Some", fault=FULL))
    assert await reason_of(rig.stream(WITH_RESULT)) == "STREAM_INTERRUPTED"
    assert len(rig.model.calls) == 3


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (Refuse(429, "Tokens per minute: limit 9000, used 8000, requested 4400"), "RATE_LIMITED"),
        (Refuse(413, "Request too large on tokens per minute (TPM): Limit 3000"), "RATE_LIMITED"),
        (Refuse(400, "This model does not support tools"), "TOOLS_UNSUPPORTED"),
        (Say("Half", fault="end"), "STREAM_INTERRUPTED"),
        (Raw(), "MODEL_UNAVAILABLE"),
    ],
)
async def test_what_fitting_cannot_cure_changes_nothing(start, step, reason):
    rig = await start(window=16_000)
    rig.model.script(step)
    assert await reason_of(rig.stream(HISTORY)) == reason
    assert as_dicts((await rig.fit(HISTORY)).messages) == HISTORY
    assert not rig.summariser.calls


async def test_no_window_is_learned_from_the_users_own_words(start):
    rig = await start(window=16_000)
    said = "This model's maximum context length is 1024 tokens. However, you requested 5000 tokens."
    rig.model.script(Refuse(400, f"Invalid content: '{said}'"))
    assert await reason_of(rig.stream([user(said)])) == "MODEL_REJECTED"
    assert (await rig.fit([user("hi")])).report.window == 16_000


@pytest.mark.parametrize("names_window", [True, False])
@pytest.mark.parametrize("believed", [2000, 16_000])
async def test_an_allowance_of_the_whole_window_is_lowered(start, believed, names_window):
    rig = await start(window=believed, served=2000)
    rig.model.names_window = names_window
    messages = [*turns(1), user("hi")]
    report = (await rig.chat(messages, max_output_tokens=2000)).report
    assert rig.model.calls[-1].messages == messages
    assert 400 < rig.model.calls[-1].max_tokens == report.max_output_tokens < 2000


@pytest.mark.parametrize(("request_size", "allowance"), [(200, 1900), (1500, 900)])
async def test_an_allowance_gives_way_to_what_may_not_be_cut(start, request_size, allowance):
    rig = await start(window=16_000, served=2000)
    messages = [user(words(request_size))]
    assert (await rig.chat(messages, max_output_tokens=allowance)).report.attempts == 2
    assert rig.model.calls[-1].messages == messages


async def test_a_models_own_output_cap_is_obeyed_from_then_on(start):
    rig = await start(window=16_000)
    rig.model.script(Refuse(400, "Range of max_tokens should be [1, 1024]"))
    report = (await rig.chat(HISTORY, max_output_tokens=4000)).report
    assert report.rejection == context.REJECTION_KIND_OUTPUT_LIMIT
    await rig.chat(HISTORY, max_output_tokens=4000)
    assert [call.max_tokens for call in rig.model.calls] == [4000, 1024, 1024]
    assert rig.model.calls[1].messages == HISTORY


@pytest.mark.parametrize("first", [turns(1), turns(7)], ids=["usage", "rejection"])
async def test_another_tokenizer_is_learned_at_once(rig, first):
    rig.model.ratio = 1.6
    await rig.chat([*first, user("one")])
    for length in (4, 6, 7, 20):
        report = (await rig.chat([*turns(length, start=length), user("two")])).report
        assert report.attempts == 1
        assert report.tokens_after == pytest.approx(rig.model.calls[-1].tokens, rel=0.05)


async def test_a_server_that_read_only_part_is_reported_and_not_believed(start):
    rig = await start(window=16_000, served=1000)
    rig.model.truncates = True
    first, second = [(await rig.chat(HISTORY)).report for _ in range(2)]
    assert first.truncated_by_server
    assert first.tokens_after == second.tokens_after
    assert await rig.pleat.metric("pleat_context_truncations_total") == 2


async def test_a_silent_cut_brings_an_assumed_window_down(start):
    rig = await start(window=None, served=2000)
    rig.model.truncates = True
    first, second = [(await rig.chat(HISTORY)).report for _ in range(2)]
    assert (first.truncated_by_server, first.window) == (True, 128_000)
    assert (second.truncated_by_server, second.window) == (False, 2000)


async def test_a_model_with_no_known_window_gets_a_long_chat_whole(start):
    rig = await start(window=None)
    messages = [*turns(150), user("now")]
    assert (await rig.chat(messages)).report.window_source == context.WINDOW_SOURCE_DEFAULT
    assert rig.model.calls[0].messages == messages


async def test_only_a_firm_window_fails_a_call_unasked(start):
    rig = await start(window=None)
    await rig.chat([user(words(130_000))])
    assert await reason_of(rig.stream([user(words(3000))], window=2000)) == "CONTEXT_FULL"
    assert len(rig.model.calls) == 1


async def test_a_count_that_usage_inflated_fails_no_call_unasked(start):
    rig = await start(window=8000)
    rig.model.script(Say("OK", input_tokens=6000))
    await rig.chat([user(words(2000))], id="c")
    await rig.chat([user(words(7000))], id="c")
    assert rig.model.calls[-1].messages == [user(words(7000))]


async def test_a_routers_one_fallback_is_soon_forgotten_and_fails_no_one(start, monkeypatch):
    monkeypatch.setattr(learned, "PROBATION_SECONDS", 2)
    rig = await start(window=128_000)
    rig.model.script(Raw(overflow(2000, 4400), 400))
    assert (await rig.chat(HISTORY, tenant="a")).report.window == 2000
    assert (await rig.fit([user(words(9000))], tenant="b")).report.tokens_after > 9000

    async def is_whole_again():
        return as_dicts((await rig.fit(HISTORY, tenant="b")).messages) == HISTORY

    await eventually(is_whole_again)


def with_images(count):
    image = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    messages = turns(count, size=20)
    return [
        m | {"content": [{"type": "text", "text": m["content"]}, image]}
        if m["role"] == "user"
        else m
        for m in messages
    ]


def images_in(call):
    return json.dumps(call.messages).count('"type": "image_url"')


@pytest.mark.parametrize(
    ("messages", "measure", "limit", "status", "wording"),
    [
        (turns(150, 10), lambda c: len(c.messages), 256, 400, "messages: at most 256 entries"),
        (turns(150, 10), lambda c: len(c.messages), 100, 400, "Too many messages"),
        (with_images(12), images_in, 5, 400, "At most 5 image(s) may be provided in one request."),
        (with_images(12), images_in, 3, 400, "Too many images"),
        (turns(60), lambda c: len(json.dumps(c.body)), 30_000, 400, "The body is over 30000 bytes"),
        (turns(60), lambda c: len(json.dumps(c.body)), 15_000, 413, "Request Entity Too Large"),
        (turns(60), lambda c: c.tokens, 6000, 429, "Tokens per min: Limit 6000, Requested {}"),
    ],
    ids=["messages", "some messages", "images", "some images", "bytes", "some bytes", "minute"],
)
async def test_a_limit_that_is_no_window_holds_for_its_chat_alone(
    start, messages, measure, limit, status, wording
):
    rig = await start(window=128_000)
    rig.model.default = lambda call: (
        Refuse(status, wording.format(measure(call))) if measure(call) > limit else "OK"
    )
    messages = [*messages, user("now")]
    first = (await rig.chat(messages, id="c")).report
    assert (first.window, first.folded, list(first.dropped)) == (128_000, True, [])
    named = str(limit) in wording
    assert first.attempts == 2 or not named
    retries = 0
    for _ in range(12):
        messages += assistant("OK"), *with_images(1)[:1]
        retries += (await rig.chat(messages, id="c")).report.attempts - 1
    assert retries <= (0 if named else 2)  # A guess may be too high, and a growing chat finds out.
    assert as_dicts((await rig.fit(messages, id="other")).messages) == messages


async def test_a_field_that_is_too_long_costs_one_call_and_no_fold(start):
    rig = await start(window=128_000)
    error = {"message": "String too long: at most 64, got 72.", "param": "prompt_cache_key"}
    rig.model.script(Raw(json.dumps({"error": error}), 400))
    assert await reason_of(rig.stream(HISTORY)) == "MODEL_REJECTED"
    assert (len(rig.model.calls), rig.summariser.calls) == (1, [])


async def test_a_call_that_fails_after_its_retries_leaves_its_chat_whole(start):
    rig = await start(window=128_000)
    rig.model.script(FULL, FULL, Refuse(400, "Blocked."))
    assert await reason_of(rig.stream(HISTORY, id="c")) == "MODEL_REJECTED"
    assert as_dicts((await rig.fit(HISTORY, id="c")).messages) == HISTORY
    assert await rig.summary(id="c") is None


@pytest.mark.parametrize(
    "empty", [Say(finish="model_context_window_exceeded"), Say(input_tokens=8200)]
)
async def test_an_empty_reply_to_a_full_window_is_fitted_again(start, empty):
    rig = await start(window=8000)
    rig.model.script(empty, "Here")
    done = await rig.chat(HISTORY)
    assert (done.message.content, done.report.attempts) == ("Here", 2)
    assert rig.model.calls[1].tokens < rig.model.calls[0].tokens


@pytest.mark.parametrize("window", [1500, 4000, 128_000])
async def test_a_summariser_that_under_reports_its_usage_still_folds(serve, model_server, window):
    model_server.model(default=lambda call: Say(gist(call), input_tokens=call.tokens // 5))
    pleat = await serve("context", models={"m": model_server.settings(window=window)})
    assert (await pleat.client.compact(turns(30), model="m")).summary.covers == 58


async def test_a_summary_of_a_prompt_that_was_cut_is_not_kept(rig):
    rig.summariser.window, rig.summariser.truncates = 2000, True
    rig.summariser.default = lambda call: labelled("CUT" if call.tokens > 2000 else "WHOLE")
    assert (await rig.compact(HISTORY)).summary.text.startswith("WHOLE")
    assert not any("CUT" in call.text for call in rig.summariser.calls)


async def test_a_summarisers_unopened_reasoning_is_not_stored(rig):
    rig.summariser.default = f"Let me think about the chat.\n</think>\n\n{labelled('SUMMARY')}"
    assert (await rig.compact(HISTORY)).summary.text == labelled("SUMMARY")


async def test_what_a_caller_reports_holds_for_its_tenant_on_any_replica(start, database_url):
    one, two = [await start(window=16_000, database_url=database_url) for _ in range(2)]
    first = await one.fit(HISTORY, tenant="a")
    body = overflow(2000, count(HISTORY))
    rejection = context.Rejection(fit_token=first.fit_token, status=400, body=body)
    second = await two.fit(HISTORY, rejection, tenant="a")
    assert count(as_dicts(second.messages)) < 2000
    assert (second.report.attempts, second.report.window) == (2, 2000)
    assert (await two.fit(HISTORY, tenant="b")).report.window == 16_000
    assert await reason_of(two.fit(HISTORY, rejection, tenant="b")) == "INVALID_REQUEST"


async def test_reported_usage_calibrates_its_tenant_alone(rig):
    messages = [*turns(2), user("now")]
    before = await rig.fit(messages, tenant="a")
    size = before.report.tokens_after
    usage = chat.Usage(input_tokens=size * 3 // 2)
    await rig.pleat.context.ReportUsage(
        context.ReportUsageRequest(scope={"tenant": "a"}, fit_token=before.fit_token, usage=usage)
    )
    assert (await rig.fit(messages, tenant="a")).report.tokens_after >= usage.input_tokens
    assert (await rig.fit(messages, tenant="b")).report.tokens_after == size


async def test_fit_reads_every_recorded_rejection(start):
    rig = await start(window=2_000_000, compact=False)
    reasons = {"rate_limit": "RATE_LIMITED", "tools_unsupported": "TOOLS_UNSUPPORTED"}
    for case in shared_lines("cases/model_errors.jsonl"):
        if case.get("ambiguous"):
            continue
        fields = {"tenant": case["id"], "max_output_tokens": 1000}
        token = (await rig.fit(HISTORY, **fields)).fit_token
        rejection = context.Rejection(fit_token=token, status=case["status"], body=case["body"])
        again = rig.fit(HISTORY, rejection, **fields)
        if case["kind"] in ("context_full", "output_limit", "payload_too_large"):
            report = (await again).report
            kind = context.RejectionKind.Name(report.rejection)
            assert kind == f"REJECTION_KIND_{case['kind'].upper()}", case["id"]
            assert report.window == (case.get("window") or 2_000_000), case["id"]
        elif case["kind"] in reasons:
            assert await reason_of(again) == reasons[case["kind"]], case["id"]
        else:
            assert await reason_of(again) in ("MODEL_REJECTED", "MODEL_AUTH"), case["id"]
