"""What one call teaches the others about a model's limits."""

import time
from types import SimpleNamespace

import pytest

from pleat.chat.v1 import chat_pb2 as chat
from pleat.models.interface import Rejection, RejectionKind
from pleat.models.limits import Attempt, Sent
from pleat.models.tokens import PLAIN, Tally
from pleat.models.windows import learned
from tests.pleat.models.asking import failure, limits_of, window_of
from tests.support.event_loop import eventually
from tests.support.model_server import Say

STATED, ASSUMED, SMALL = (100_000, "SETTINGS"), (128_000, "DEFAULT"), (8000, "LEARNED")
A = chat.Scope(tenant="a")


@pytest.fixture
def clock(monkeypatch):
    """The wall clock of the stored limits, which a test moves by hand."""
    clock = SimpleNamespace(now=time.time(), monotonic=time.monotonic)
    clock.time = lambda: clock.now
    monkeypatch.setattr(learned, "time", clock)
    return clock


@pytest.fixture
async def model(model_server, open_one):
    return await open_one(model_server.settings(window=100_000))


@pytest.fixture
async def unknown(model_server, open_one):
    return await open_one(model_server.settings())


def sent(size, output=100):
    return Sent(tally=Tally({PLAIN: size}), output=output, limited=True)


async def reject(model, window=8000, *, scope=A, reported=False, **named):
    rejection = Rejection(RejectionKind.CONTEXT_FULL, 400, "", window=window, **named)
    return await model.rejected(scope, "c", Attempt(), sent(50_000), rejection, reported=reported)


async def accept(model, size, attempt=None, *, read=None, output=100, **options):
    usage = chat.Usage(input_tokens=read or size)
    return await model.accepted(A, "c", attempt or Attempt(), sent(size, output), usage, **options)


async def teach(model, window=8000, **named):
    await accept(model, 100, await reject(model, window, **named))


async def lifetime(model, clock):
    """Move the clock to the end of the learned window, and return how far that was."""
    start = clock.now
    while await window_of(model) == SMALL:
        clock.now += 10
    return clock.now - start


async def test_a_rejection_is_its_calls_own_until_a_retry_succeeds(model):
    attempt = await reject(model)
    assert (await model.limits(A, "c", attempt)).window == 8000
    assert await window_of(model, "a") == STATED
    await accept(model, 7000, attempt)
    assert await window_of(model, "b") == SMALL
    assert (await limits_of(model, "b")).firm_window == 100_000


async def test_a_window_that_the_retry_itself_exceeded_is_not_kept(model):
    await accept(model, 900, await reject(model, 200))
    assert await window_of(model, "a") == STATED


@pytest.mark.parametrize("window", [None, 12, 100_000, 10**9])
async def test_no_window_an_implausible_one_or_a_larger_one_is_not_kept(model, window):
    await accept(model, 10, await reject(model, window))
    assert await window_of(model) == STATED


@pytest.mark.parametrize(("window", "doubtful"), [(8000, True), (200, False)])
async def test_a_tiny_window_or_a_possible_echo_stays_in_its_tenant(model, window, doubtful):
    await teach(model, window, doubtful=doubtful)
    assert [await window_of(model, tenant) for tenant in "ab"] == [(window, "LEARNED"), STATED]


async def test_each_confirmation_lengthens_the_probation_up_to_the_ttl(model, clock):
    lifetimes = []
    for _ in range(5):
        await teach(model)
        await teach(model)  # A second call that was in flight confirms nothing.
        lifetimes.append(await lifetime(model, clock))
    assert lifetimes == pytest.approx([60, 240, 960, 3600, 3600], abs=10)


async def test_a_larger_prompt_that_is_accepted_erases_a_window_and_its_history(model, clock):
    for _ in range(3):
        await teach(model)
        assert await lifetime(model, clock) == pytest.approx(60, abs=10)
        await accept(model, 20_000)
    await teach(model)
    await accept(model, 20_000, reported=True)  # A caller's word does not count for others.
    await accept(model, 5000, read=15_000)  # Nor does a count that only the server makes.
    assert await window_of(model) == SMALL
    await accept(model, 20_000)
    assert await window_of(model) == STATED


async def test_a_clock_that_steps_back_does_not_prolong_a_window(model, clock):
    await teach(model)
    clock.now -= 3600
    assert await window_of(model) == STATED
    await teach(model)
    assert await lifetime(model, clock) == pytest.approx(60, abs=10)


async def test_an_output_cap_is_shared_until_a_higher_limit_is_accepted(model):
    rejection = Rejection(RejectionKind.OUTPUT_LIMIT, 400, "", max_output=2048)
    await accept(model, 100, await model.rejected(A, "c", Attempt(), sent(100, 4000), rejection))
    assert (await limits_of(model, "b")).max_output == 2048
    await accept(model, 100, output=4000)
    assert (await limits_of(model, "b")).max_output is None


async def test_a_window_reaches_replicas_of_that_server_and_model(
    model_server, open_one, database_url
):
    def replica(name="m", **more):
        return open_one(model_server.settings(name, **more), url=database_url)

    async def has_arrived():
        return await window_of(running) == SMALL

    first, running = await replica(), await replica()
    assert await window_of(running) == ASSUMED
    await teach(first)
    assert await window_of(await replica()) == SMALL
    await eventually(has_arrived)
    assert await window_of(await replica("other")) == ASSUMED
    assert await window_of(await replica(api_base=f"{model_server.url}/2")) == ASSUMED


async def test_what_a_caller_reports_holds_at_once_for_its_tenant_until_forgotten(
    model_server, open_all, database_url
):
    models = await open_all({"main": model_server.settings()}, url=database_url)
    model = await models.get("main")

    async def windows():
        return [(await limits_of(model, tenant)).window for tenant in ("", "pleat", "b")]

    await reject(model, 1000, scope=chat.Scope(), reported=True)
    await reject(model, 2000, scope=chat.Scope(tenant="pleat"), reported=True)
    assert await windows() == [1000, 2000, 128_000]
    await models.forget("")
    assert await windows() == [128_000, 2000, 128_000]


async def test_a_silent_cut_lowers_an_assumed_window_for_its_tenant(unknown, model):
    assert await accept(model, 30_000, read=8000)
    assert await window_of(model, "a") == STATED
    assert await accept(unknown, 30_000, read=8000)
    assert [await window_of(unknown, tenant) for tenant in "ab"] == [SMALL, ASSUMED]
    assert [await accept(unknown, size, read=8000) for size in (90_000, 10_000)] == [True, True]
    assert not await accept(unknown, 7000)
    assert await window_of(unknown, "a") == SMALL


async def test_usage_that_is_always_low_is_no_cut(unknown):
    cuts = [await accept(unknown, size, read=size // 5) for size in (40_000, 7000, 40_000)]
    assert cuts == [True, False, False]
    assert await window_of(unknown, "a") == ASSUMED
    assert (await limits_of(unknown, "a", key="c")).scale.total(sent(1000).tally) == 1000
    assert await accept(unknown, 40_000, read=2000)


async def test_one_low_report_below_what_was_just_read_lowers_nothing(unknown):
    await accept(unknown, 30_000)
    assert await accept(unknown, 31_000, read=3100)
    assert await window_of(unknown, "a") == ASSUMED


@pytest.mark.parametrize("tally", [Tally({"DEVANAGARI": 1000}), Tally({PLAIN: 1000}, tools=700)])
async def test_a_better_tokenizer_or_unread_tools_are_no_cut(model, tally):
    usage = chat.Usage(input_tokens=330)
    assert not await model.accepted(A, "c", Attempt(), Sent(tally=tally), usage)


async def test_a_rejections_count_is_kept_when_the_server_gives_no_usage(model):
    attempt = await reject(model, 60_000, prompt_tokens=80_000)
    await model.accepted(A, "c", attempt, sent(30_000), None)
    scale = (await limits_of(model, "a", key="c")).scale
    assert scale.total(sent(1000).tally) == pytest.approx(1600, rel=0.03)


@pytest.mark.parametrize(
    "reply",
    [Say(finish="model_context_window_exceeded", usage=False), Say(input_tokens=100_500)],
)
async def test_an_empty_reply_to_a_full_window_is_a_rejection(model_server, model, reply):
    model_server.model().script(reply)
    assert (await failure(model)).rejection.kind is RejectionKind.CONTEXT_FULL
