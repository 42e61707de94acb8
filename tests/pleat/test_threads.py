import asyncio
import threading

from pleat.chat.v1.chat_pb2 import Scope
from pleat.threads import Threads


async def test_a_tenant_with_endless_work_leaves_threads_for_the_others():
    threads, release = Threads(), threading.Event()
    scopes = [Scope(tenant="a", user=str(n)) for n in range(200)]
    greedy = [asyncio.create_task(threads.run(scope, release.wait)) for scope in scopes]
    await asyncio.sleep(0)
    for task in greedy[:100]:  # A caller that leaves frees no thread, so it must free no turn.
        task.cancel()
    try:
        assert await threads.run(Scope(tenant="b"), lambda: "done") == "done"
        assert not any(task.done() for task in greedy[100:])
    finally:
        release.set()
        await asyncio.gather(*greedy, return_exceptions=True)


async def test_one_user_leaves_a_thread_for_the_tenants_other_users():
    threads, release = Threads(), threading.Event()
    greedy = [asyncio.create_task(threads.run(Scope(user="a"), release.wait)) for _ in range(9)]
    await asyncio.sleep(0)
    try:
        assert await threads.run(Scope(user="b"), lambda: "done") == "done"
    finally:
        release.set()
        await asyncio.gather(*greedy)
