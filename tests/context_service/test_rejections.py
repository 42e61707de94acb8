"""When the model server says no."""

import json

import pytest
from context_service.attempts import MAX_ATTEMPTS

from pleat.chat.v1 import chat_pb2 as chat
from pleat.context.v1 import context_pb2 as context
from tests.support.chats import as_dicts, calls, result, turns, user, words
from tests.support.model_server import Raw, Refuse, Say, count
from tests.support.services import reason_of
from tests.support.shared import shared_lines

FULL = Refuse(400, "The input is longer than the context length.")
HISTORY = [*turns(20), user("now")]  # 4,400 tokens.
WITH_RESULT = [*turns(5), user("read"), calls("c"), result("c", words(3000))]
TOOLS = [chat.Tool(name="look_up")]


def overflow(window, tokens):
    return json.dumps({"error": f"prompt is too long: {tokens} tokens > {window} maximum"})


@pytest.mark.parametrize("refusal", [FULL, Refuse(413, "Request Entity Too Large")])
async def test_a_refusal_shortens_and_halves_and_a_second_one_folds(start, refusal):
    rig = await start(window=16_000)
    rig.model.script(refusal, refusal)
    excerpt = context.Excerpt(text=words(600, 7))
    events = [e async for e in rig.stream(WITH_RESULT, excerpts=[excerpt], tools=TOOLS)]
    kinds = [event.WhichOneof("event") for event in events]
    assert kinds == ["fitted", "fitted", "fitted", "delta", "done"]
    _, second, third = (event.fitted for event in events[:3])
    assert (list(second.shortened), second.HasField("summary")) == ([12], False)
    assert list(second.excerpts) == [context.EXCERPT_FATE_SHORTENED]
    assert f"{excerpt.text[: len(excerpt.text) // 2]}\n</" in rig.model.calls[1].text
    assert (third.attempts, third.folded, third.summary.upto) == (3, True, 10)
    assert third.window_source == context.WINDOW_SOURCE_SETTINGS
    assert all(call.body["tools"] for call in rig.model.calls)
    assert await rig.folds(trigger="refusal", result="success") == 1
    assert await rig.pleat.metric("pleat_context_rejections_total") == 2
    assert await rig.pleat.metric("pleat_context_fits_total") == 1


async def test_what_one_model_refused_is_still_sent_to_another(start):
    rig = await start(window=16_000)  # Which is the summariser's too.
    rig.model.script(FULL)
    assert (await rig.chat(HISTORY, compact=False)).report.dropped
    assert (await rig.fit(HISTORY, compact=False)).report.dropped
    assert not (await rig.fit(HISTORY, compact=False, model="s")).report.dropped


async def test_a_named_window_is_kept_across_a_restart(start):
    rig = await start(window=128_000, served=2000)
    report = (await rig.chat(HISTORY)).report
    assert (report.attempts, report.window, report.summary.covers) == (2, 2000, len(HISTORY) - 2)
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
        (Refuse(429, "Too many tokens per minute: limit 3000, requested 4400"), "RATE_LIMITED"),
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


@pytest.mark.parametrize("first", [turns(1), turns(7)], ids=["usage", "refusal"])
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


async def test_fit_reads_every_recorded_refusal(start):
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
