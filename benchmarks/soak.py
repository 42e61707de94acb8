"""Mixed traffic on two replicas while things break: `python -m benchmarks soak --seconds 600`.

The model server fails on a share of all calls, writes junk summaries, and lies to noisy tenants
about its limits and usage. In turn, the second replica is killed or told to stop, and PostgreSQL
crashes or hangs. The first replica lives throughout, so its memory shows any leak.

The run fails on a lost write, a stuck call, an internal error, a quiet tenant's call that failed
for anything but an outage, a cleared message or a junk summary that reached the model or was kept,
or memory that still grows in the second half.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import random
import statistics
import time
from collections import Counter

import psutil

from pleat.errors import PleatError
from tests.support.chats import assistant, calls, gist, result, turns, user, words
from tests.support.lockers import proposing, stating
from tests.support.lying import holds_junk, lying, noisy_turn
from tests.support.model_server import Gate, ModelServer, Raw, Refuse, Say
from tests.support.postgres import Postgres
from tests.support.services import as_process

STUCK_SECONDS = 60
MAX_GROWTH = 0.05
CLEARED = "a cleared remark"
MODELS = ("m", "summariser", "utility_model")
EXPECTED = {"MODEL_UNAVAILABLE", "STREAM_INTERRUPTED", "STORE_UNAVAILABLE", "UNREACHABLE"}
NOISY_EXPECTED = {"CONTEXT_FULL", "MODEL_REJECTED"}


class Soak:
    def __init__(self, postgres, server):
        self.postgres = postgres
        self.server = server
        self.chance = random.Random(0)
        self.numbers = itertools.count()
        self.outcomes, self.faults = Counter(), Counter()
        self.approved, self.summaries, self.cleared = {}, {}, set()
        self.slowest, self.cleared_sent, self.memory = 0.0, 0, []
        self.replicas, self.errors_logged, self.junk = [], 0, 0
        impatient = {"first_token_timeout": 3, "stall_timeout": 3}
        self.settings = {
            "database_url": postgres.new_database(),
            "context": {"compact_model": "summariser"},
            "models": {name: server.settings(name, **impatient) for name in MODELS},
        }
        answers = (
            lying(self.chance, lambda _: words(60)),
            lying(self.chance, gist, summarises=True),
            proposing,
        )
        for name, answer in zip(MODELS, answers, strict=True):
            server.model(name, window=4000, default=self.unreliable(answer))

    def unreliable(self, answer):
        def reply(call):
            self.cleared_sent += CLEARED in call.text
            self.junk += holds_junk(call.text)
            if not isinstance(said := answer(call), str):
                return said
            text = Say(said).pieces
            if self.chance.random() > 0.05:
                return Say([step for piece in text for step in (piece, 0.01)])
            broken = [Say(text[:1], fault=fault) for fault in ("reset", "garbage", "stall")]
            return self.chance.choice([*broken, Say(gate=Gate()), Refuse(503, "Busy"), Raw("<p>")])

        return reply

    def client(self, number, tenant="quiet"):
        replica = self.chance.choice(self.replicas)
        return replica.client.using(tenant=tenant, user=str(number), timeout=STUCK_SECONDS)

    async def call(self, awaitable, provoked=()):
        started = time.monotonic()
        try:
            answer = await awaitable
            self.outcomes["OK"] += 1
            return answer
        except PleatError as error:
            self.outcomes["PROVOKED" if error.reason.value in provoked else error.reason.value] += 1
            raise
        finally:
            self.slowest = max(self.slowest, time.monotonic() - started)

    async def long_chat(self, n):
        """It outgrows the window, so it is shortened and folded."""
        messages = []
        for turn in range(8):
            messages += [
                user(f"{n}.{turn} {words(400, n)}"),
                calls("c"),
                result("c", words(900, n)),
            ]
            reply = self.client(n).reply(messages, model="m", conversation_id="c")
            messages.append((await self.call(reply)).message)
        await self.call(self.client(n).forget_context(whole_user=True))

    async def noisy_chat(self, n):
        """It draws wrong windows, wrong usage and echoes of its own text."""
        messages, tenant = [], f"noisy-{n % 3}"
        for turn in range(8):
            message, params = noisy_turn(self.chance, turn)
            options = {"model": "m", "conversation_id": "c", "params": params}
            reply = self.client(n, tenant).reply([*messages, message], **options)
            with contextlib.suppress(PleatError):
                await self.call(reply, NOISY_EXPECTED)
                messages += message, assistant(words(60))
        await self.call(self.client(n, tenant).forget_context(whole_user=True))

    async def leave_early(self, n):
        async def read_slowly_then_leave():
            async with contextlib.aclosing(self.client(n).chat([user("Hi")], model="m")) as events:
                for _ in range(2):
                    await anext(events)
                    await asyncio.sleep(self.chance.random() / 4)

        await self.call(read_slowly_then_leave())

    async def summarise(self, n):
        folded = self.client(n).compact(turns(6, start=n), model="m", conversation_id="c")
        self.summaries[n] = (await self.call(folded, {"UNUSABLE_ANSWER"})).summary
        self.junk += holds_junk(self.summaries[n].text)

    async def clear(self, n):
        messages = [user(CLEARED), *turns(1)[1:]]
        await self.call(self.client(n).clear(messages, conversation_id="c"))
        self.cleared.add(n)
        for _ in range(3):
            messages.append(user("Go on."))
            await self.call(self.client(n).reply(messages, model="m", conversation_id="c"))

    async def decide(self, n):
        (proposal,) = (await self.call(self.client(n).propose(stating(n)))).proposals
        self.approved[n] = await self.call(self.client(n).resolve_proposal(proposal.id, "approve"))

    async def work(self, until):
        stories = [self.long_chat, self.leave_early, self.summarise, self.clear, self.decide]
        stories.append(self.noisy_chat)
        while time.monotonic() < until:
            with contextlib.suppress(PleatError):
                await self.chance.choice(stories)(next(self.numbers))
            await asyncio.sleep(0.1)

    async def break_things(self, until, stack):
        for fault in itertools.cycle(["kill", "down", "stop", "frozen"]):
            await asyncio.sleep(10)
            if time.monotonic() > until:
                return
            self.faults[fault] += 1
            if fault in ("kill", "stop"):
                await getattr(self.replicas[1], fault)()
                self.count_errors(self.replicas.pop())
                await self.add_replica(stack)
            else:
                await asyncio.to_thread(self.outage, fault)

    def outage(self, fault):
        with getattr(self.postgres, fault)():
            time.sleep(self.chance.choice([2, 12]))

    async def add_replica(self, stack):
        self.replicas.append(await stack.enter_async_context(as_process(**self.settings)))

    def count_errors(self, replica):
        self.errors_logged += sum(line["level"] == "error" for line in replica.logs())

    async def watch_memory(self, until):
        process = psutil.Process(self.replicas[0].process.pid)
        while time.monotonic() < until:
            self.memory.append(process.memory_info().rss / 1e6)
            for model in self.server.models.values():
                model.calls.clear()
            await asyncio.sleep(1)

    async def lost_writes(self):
        lost = 0
        for n, proposal in self.approved.items():
            facts = await self.client(n).list_facts()
            lost += [fact.value for fact in facts] != [proposal.value]
        for n, summary in self.summaries.items():
            lost += await self.client(n).get_summary(conversation_id="c") != summary
        for n in self.cleared:
            marker = await self.client(n).get_summary(conversation_id="c")
            lost += not (marker and marker.cleared)
        return lost

    async def run(self, seconds, callers):
        async with contextlib.AsyncExitStack() as stack:
            await asyncio.gather(self.add_replica(stack), self.add_replica(stack))
            until = time.monotonic() + seconds
            working = (self.work(until) for _ in range(callers))
            await asyncio.gather(
                self.break_things(until, stack), self.watch_memory(until), *working
            )
            lost = await self.lost_writes()
            still_open = sum([await each.metric("pleat_open_calls") for each in self.replicas])
            for replica in self.replicas:
                self.count_errors(replica)
        size = len(self.memory) // 4
        quarters = [statistics.median(self.memory[i * size : (i + 1) * size]) for i in range(4)]
        return {
            "calls": self.outcomes,
            "faults": self.faults,
            "writes_checked": len(self.approved) + len(self.summaries) + len(self.cleared),
            "slowest_call_seconds": round(self.slowest, 1),
            "megabytes_by_quarter": [round(each, 1) for each in quarters],
            "failures": {
                "lost_writes": lost,
                "stuck_calls": self.outcomes["TIMED_OUT"] + int(still_open),
                "unexpected_reasons": sorted(self.outcomes.keys() - EXPECTED - {"OK", "PROVOKED"}),
                "errors_logged": self.errors_logged,
                "cleared_messages_sent": self.cleared_sent,
                "junk_summaries": self.junk,
                "memory_grows": quarters[3] > quarters[2] * (1 + MAX_GROWTH),
            },
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=90, help="at least 10")
    parser.add_argument("--callers", type=int, default=16)
    arguments = parser.parse_args()
    with Postgres() as postgres, ModelServer() as server:
        report = asyncio.run(Soak(postgres, server).run(arguments.seconds, arguments.callers))
    print(json.dumps(report, indent=2))
    if any(report["failures"].values()):
        raise SystemExit(1)
