"""The ladder's invariants, on generated conversations and without any I/O."""

from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from context_service.attempts import Attempt
from context_service.ladder import Fold
from context_service.planner import Planner, Target
from context_service.record import Record, Summary
from context_service.transcript import Transcript
from pleat.context.v1 import context_pb2 as context
from pleat.errors import PleatError, Reason
from pleat.models.calibration import Scale
from pleat.models.interface import Window
from pleat.models.tokens import tokenizer_for
from tests.support import chats
from tests.support.chats import all_text, as_dicts, words
from tests.support.model_server import broken_rules, count

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=150)
sizes = st.sampled_from([0, 1, 20, 20, 150, 150, 600, 2500])
ids = st.sampled_from("abc")


@st.composite
def any_conversations(draw):
    """Roles in any order, empty texts, reused ids, missing and stray results."""
    messages = []
    for n in range(draw(st.integers(1, 25))):
        size = draw(sizes)
        text = f"[{n}] ID-{n:05} {words(size, n)}" if size else ""
        match draw(st.sampled_from(["user", "assistant", "round", "round", "result", "system"])):
            case "round":
                called = draw(st.lists(ids, min_size=1, max_size=3))
                answered = called[: draw(st.integers(0, 5))]
                messages += [chats.calls(*called, n=n), *(chats.result(c, text) for c in answered)]
            case "result":
                messages.append(chats.result(draw(ids), text))
            case role:
                messages.append(
                    {"role": role, "content": text[: 200 if role == "system" else None]}
                )
    return messages


@st.composite
def valid_conversations(draw):
    messages = [chats.system("Be brief.")]
    for n in range(draw(st.integers(1, 6))):
        rounds = chats.tool_rounds(draw(st.integers(0, 3)), draw(sizes), n)
        question, answer = chats.turns(1, draw(sizes), n)
        messages += [question, *rounds, answer]
    return messages[:-1]


def fit(messages, window, record, compact, attempt=Attempt(), **fields):  # noqa: B008
    """What the service does, with a summariser that takes no time."""
    prompt = chats.prompt(messages, **fields)
    transcript = Transcript.of(prompt.conversation.messages)
    target = Target(Window(window, context.WINDOW_SOURCE_REQUEST), tokenizer_for("m"), Scale())
    planner = Planner(transcript, prompt, target, attempt)
    plan = planner.plan(record, may_fold=compact, prepare=False)
    if isinstance(plan, Fold):
        summary = Summary(
            covers=plan.covers,
            digest=transcript.digest(plan.covers),
            upto=0,
            hidden=0,
            text=words(plan.tokens // 2),
            at=datetime.now(UTC),
            budget=planner.budget.usual,
            ready=True,
        )
        record.keep_summary(summary)
        plan = planner.plan(record, may_fold=False, prepare=False)
    if plan.step:
        record.keep_layout(plan.step)
    if plan.draft.summary:
        record.use(plan.draft.summary)
    return plan


def check(messages, window, plan):
    report, sent = plan.report, as_dicts(item.message for item in plan.draft.items)
    text = all_text(sent)
    assert count(sent) <= report.tokens_after <= window - report.max_output_tokens
    assert broken_rules(sent) == []

    body = [index for index, message in enumerate(messages) if message["role"] != "system"]
    covered = body[: plan.draft.summary.covers if plan.draft.summary else 0]
    accounted = [*covered, *report.dropped, *report.shortened]
    assert len(accounted) == len(set(accounted))
    request = max((i for i in body if messages[i]["role"] == "user"), default=None)
    assert request not in [*report.dropped, *report.shortened]
    for index, message in enumerate(messages):
        content = message["content"] or ""
        if message["role"] == "system":
            assert content in (sent[0]["content"] if sent[0]["role"] == "system" else "")
        elif index == request or index not in accounted:
            assert content in text
            assert all_text(message.get("tool_calls")) in text
        elif index in report.shortened:
            assert content[:200] in text
            assert content[-200:] in text


@SEEDED
@given(any_conversations(), st.integers(60, 6000), st.booleans(), st.none() | st.integers(1, 6000))
def test_any_conversation_fits_validly_as_it_grows(messages, window, compact, output):
    record = Record()
    for length in sorted({len(messages) // 3, len(messages) * 2 // 3, len(messages)} - {0}):
        start = messages[:length]
        try:
            plan = fit(start, window, record, compact, max_output_tokens=output)
        except PleatError as error:
            assert error.reason is Reason.CONTEXT_FULL
            fixed = [m for m in start if m["role"] == "system"]
            fixed += [m for m in start if m["role"] == "user"][-1:]
            assert count(fixed) > window - 70
            continue
        check(start, window, plan)


@SEEDED
@given(any_conversations(), st.integers(3000, 6000), st.booleans(), st.integers(0, 4))
def test_the_same_request_gets_the_same_prompt_again(messages, window, compact, excerpts):
    record = Record()
    asked = [*messages, chats.user("now")]
    hits = [context.Excerpt(text=words(500, n)) for n in range(excerpts)]
    first, second = (fit(asked, window, record, compact, excerpts=hits) for _ in range(2))
    check(asked, window, first)
    assert second.draft.items == first.draft.items
    assert second.step is None


@SEEDED
@given(any_conversations(), st.booleans(), st.integers(2, 5), st.sampled_from([0.6, 0.25]))
def test_the_prompt_after_a_refusal_is_smaller(messages, compact, number, share):
    record = Record()
    asked = [*chats.turns(1), *messages, chats.user("now")]
    refused = fit(asked, 20_000, record, compact).report.tokens_after
    plan = fit(asked, 20_000, record, compact, Attempt(number=number, refused=refused, share=share))
    check(asked, 20_000, plan)
    assert plan.report.tokens_after < refused


@SEEDED
@given(valid_conversations(), st.booleans())
def test_a_valid_conversation_that_just_fits_is_unchanged(messages, compact):
    size = fit(messages, 1_000_000, Record(), compact).report.tokens_after
    plan = fit(messages, size + 100, Record(), compact, max_output_tokens=50)
    assert as_dicts(item.message for item in plan.draft.items) == messages
    assert (plan.step, plan.report.tokens_before) == (None, size)
