"""Which fits leave the event loop."""

import threading

import pytest

from context_service.fitting import Fitting
from tests.support.chats import calls, result, turns, user, words


@pytest.fixture
def threads(monkeypatch):
    """Those on which a plan was finished."""
    seen, plan = [], Fitting._plan

    def recorded(*arguments, **options):
        planned = plan(*arguments, **options)
        seen.append(threading.current_thread())
        return planned

    monkeypatch.setattr(Fitting, "_plan", recorded)
    monkeypatch.setattr("context_service.effort._QUICK_SECONDS", 60)
    return seen


async def test_a_large_text_is_counted_in_a_thread_and_only_once(start, threads):
    rig = await start(window=100_000)
    chat = [user("Read it."), calls("c"), result("c", words(30_000, seed=71))]
    first, again = [await rig.fit(chat, compact=False) for _ in range(2)]
    assert first == again
    assert [thread is threading.current_thread() for thread in threads] == [False, True]


async def test_very_many_messages_always_take_a_thread(start, threads):
    rig = await start(window=100_000)
    for _ in range(2):
        await rig.fit(turns(1500, size=1), compact=False)
    assert len(threads) == 2
    assert threading.current_thread() not in threads
