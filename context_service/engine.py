"""What each call does: fit, chat with its retries, compact, clear, forget and export."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain

from context_service import requests
from context_service.conversation import Conversations
from context_service.core.checkpoint import Checkpoint, decode
from context_service.core.clearing import ClearMarker
from context_service.core.fit import Fold, Workspace
from context_service.core.plan import Plan, shown, summary_proto
from context_service.core.transcript import Outline, Transcript
from context_service.fit_token import FitToken, scope_digest
from context_service.metrics import Metrics
from context_service.settings import ContextSettings
from context_service.store import NAMED, Key, Store
from context_service.summaries.folds import Folds, Job
from context_service.turn import Services, Turn
from pleat.chat.v1.chat_pb2 import Conversation, Scope, Usage
from pleat.context.v1 import context_pb2 as context
from pleat.errors import PleatError, Reason, invalid
from pleat.models.interface import Delta, Rejected, Rejection, Reply, Request
from pleat.models.limits import Attempt, Sent
from pleat.models.params import read_params
from pleat.models.registry import Models
from pleat.models.rejections import read_rejection, texts_of
from pleat.threads import Threads

_COMPACT_CALLS = 8  # Times a turn's limit, since the caller has asked for this very fold.
_EXPORT_PAGE = 20
_UPKEEP_SECONDS = 60


class Engine:
    def __init__(
        self,
        settings: ContextSettings,
        store: Store,
        models: Models,
        threads: Threads,
        metrics: Metrics,
    ) -> None:
        self._settings = settings
        self._store = store
        self._models = models
        self._threads = threads
        self._metrics = metrics
        self._conversations = Conversations(store, threads)
        self._folds = Folds(settings, models, threads, metrics)
        self._services = Services(settings, self._conversations, self._folds, threads)

    async def fit(
        self, prompt: context.Prompt, rejection: context.Rejection | None
    ) -> context.FitResponse:
        turn = await self._turn(prompt)
        with self._counted(turn) as plans:
            attempt = await self._retry_of(turn, rejection) if rejection else turn.first_attempt()
            plans.append(plan := await turn.plan(attempt))
            await turn.store(plan, attempt)  # Fit cannot see the retry succeed.
        scope = scope_digest(prompt.conversation.scope)
        token = FitToken(
            model=prompt.model, scope=scope, conversation=turn.name, attempt=attempt, sent=plan.sent
        )
        return context.FitResponse(
            messages=plan.messages, report=plan.report, fit_token=token.encode()
        )

    async def chat(
        self, prompt: context.Prompt, params_json: str
    ) -> AsyncIterator[context.ChatResponse]:
        turn = await self._turn(prompt)
        model, scope = turn.model, prompt.conversation.scope
        params = read_params(params_json, model, self._settings.extra_params)
        model.endpoint.check()
        with self._counted(turn) as plans:
            attempt = turn.first_attempt()
            while True:
                plans.append(plan := await turn.plan(attempt))
                if attempt.number == 1:
                    await turn.store(plan, attempt)
                yield context.ChatResponse(fitted=plan.report)
                limit, size = plan.sent.output if plan.sent.limited else None, plan.sent.bytes
                request = Request(plan.messages, scope, "chat", prompt.tools, params, limit, size)
                try:
                    async with contextlib.aclosing(model.stream(request)) as events:
                        async for event in events:
                            if isinstance(event, Delta):
                                yield _delta(event)
                            else:
                                reply = event
                    break
                except Rejected as error:
                    attempt = await self._after(turn, attempt, plan.sent, error.rejection)
                    turn.conversation = await turn.conversation.reloaded()
            done = await self._done(turn, attempt, plan, reply)
        yield context.ChatResponse(done=done)

    async def report_usage(self, scope: Scope, fit_token: str, usage: Usage) -> bool:
        """Learn from a caller's usage. Return whether the server read only part of the prompt."""
        token = FitToken.decode(fit_token, scope, "fit_token")
        model = await self._models.get(token.model)
        truncated = await model.accepted(
            scope, token.conversation, token.attempt, token.sent, usage, reported=True
        )
        self._metrics.truncations.inc(truncated)
        return truncated

    async def list_models(self) -> list[context.ModelInfo]:
        async def info(name: str) -> context.ModelInfo:
            limits = await (await self._models.get(name)).limits(Scope(), "", Attempt(), None)
            source = context.WindowSource.Value(f"WINDOW_SOURCE_{limits.source.name}")
            return context.ModelInfo(name=name, window=limits.window, window_source=source)

        return await asyncio.gather(*map(info, self._models.names))

    async def summary(self, given: Conversation) -> context.Summary | None:
        if given.messages:
            conversation = await self._conversations.open(given)
            checkpoint, transcript = conversation.checkpoint, conversation.transcript
            return shown(checkpoint, transcript, checkpoint.summary(transcript))
        if not given.id:
            raise invalid("conversation", "needs an id or messages")
        key = Key.named(given.scope, given.id)
        checkpoint, _ = await self._store.load(key, Transcript((), Outline()))
        return next(reversed(_summaries(checkpoint, ready=False)), None)

    async def compact(self, prompt: context.Prompt, instructions: str) -> context.CompactResponse:
        """Fold all but the last two messages now."""
        turn = await self._turn(prompt)
        conversation, transcript = turn.conversation, turn.conversation.transcript
        summary = previous = conversation.checkpoint.summary(transcript)
        covers, costs = transcript.boundary(len(transcript) - 2), []
        if previous and previous.covers >= covers:
            # Nothing is new, but what new instructions ask for may be gone from the summary.
            anew = instructions not in ("", previous.instructions)
            covers, previous = previous.covers if anew else 0, None
        if covers:
            gather = partial(turn.fit, await turn.limits(Attempt()), Workspace())
            fold = Fold.of(await self._threads.run(conversation.scope, gather), previous, covers)
            calls = self._settings.max_fold_calls * _COMPACT_CALLS
            job = Job(conversation, fold, "manual", prompt.model, calls, instructions)
            outcome = await self._folds.run(job)
            if outcome.error:
                raise outcome.error
            summary, costs = outcome.summary, outcome.costs
        summary_shown = shown(conversation.checkpoint, transcript, summary)
        return context.CompactResponse(summary=summary_shown, costs=costs)

    async def clear(self, given: Conversation) -> context.Summary:
        if not given.id:
            raise invalid("conversation.id", "must be set")
        conversation = await self._conversations.open(given)
        key, whole, now = conversation.key, conversation.whole, datetime.now(UTC)
        if not whole:
            raise invalid("conversation.messages", "must hold the messages to clear")
        checkpoint, _ = await self._store.update(
            key,
            whole,
            conversation.fence,
            lambda c: c.clear(ClearMarker.after(whole, now, c.cleared)),
        )
        self._conversations.forget(key.row)
        return _summaries(checkpoint, ready=False)[0]

    async def forget(self, start_of_key: tuple[str, ...]) -> context.ForgetResponse:
        """Delete a tenant, a user or a conversation."""
        try:
            conversations, checkpoints = await self._store.forget(start_of_key)
        finally:
            self._conversations.forget(start_of_key)
        if len(start_of_key) == 1:
            await self._models.forget(*start_of_key)
        return context.ForgetResponse(conversations=conversations, checkpoints=checkpoints)

    async def export(self, scope: Scope, after: str) -> context.ExportResponse:
        rows = await self._store.export(scope, after, _EXPORT_PAGE + 1)
        page = context.ExportResponse()
        for name, text, used_at in rows[:_EXPORT_PAGE]:
            conversation_id = name.removeprefix(NAMED) if name.startswith(NAMED) else ""
            stored = page.conversations.add(id=conversation_id, checkpoint_json=text)
            stored.used_at.FromDatetime(used_at)
            with contextlib.suppress(ValueError):  # The text is given even if it cannot be read.
                stored.summaries.extend(_summaries(decode(text), ready=True))
            page.next_page_token = name.encode().hex() if len(rows) > _EXPORT_PAGE else ""
        return page

    async def keep_up(self) -> None:
        """Expire caches and checkpoints until cancelled, and then stop the folds."""
        days = self._settings.retention_days
        try:
            while True:
                self._conversations.expire()
                with contextlib.suppress(PleatError):  # The next round tries again.
                    if days:
                        await self._store.expire(datetime.now(UTC) - timedelta(min(days, 36_500)))
                await asyncio.sleep(min(_UPKEEP_SECONDS, (days or 1) * 86_400 / 2))
        finally:
            await self._folds.close()

    async def _turn(self, prompt: context.Prompt) -> Turn:
        requests.check_prompt(prompt)
        conversation = await self._conversations.open(prompt.conversation)
        return Turn(self._services, prompt, await self._models.get(prompt.model), conversation)

    async def _retry_of(self, turn: Turn, given: context.Rejection) -> Attempt:
        """Return the attempt that follows a rejection which the caller hands back."""
        prompt, scope = turn.prompt, turn.conversation.scope
        token = FitToken.decode(given.fit_token, scope, "rejection.fit_token")
        if token.model != prompt.model:
            raise invalid("rejection.fit_token", "comes from a Fit to another model")
        sent = Request(prompt.conversation.messages, scope, "chat", prompt.tools)
        said = chain(texts_of(sent), prompt.facts, (excerpt.text for excerpt in prompt.excerpts))
        read = partial(read_rejection, given.status, given.body, said)
        rejection = await self._threads.run(scope, read)
        return await self._after(turn, token.attempt, token.sent, rejection, reported=True)

    async def _after(
        self, turn: Turn, attempt: Attempt, sent: Sent, rejection: Rejection, reported: bool = False
    ) -> Attempt:
        self._metrics.rejection(rejection.kind)
        scope = turn.conversation.scope
        return await turn.model.rejected(
            scope, turn.name, attempt, sent, rejection, reported=reported
        )

    async def _done(self, turn: Turn, attempt: Attempt, plan: Plan, reply: Reply) -> context.Done:
        usage = reply.cost.usage if reply.cost else None
        scope, report = turn.conversation.scope, plan.report
        if await turn.model.accepted(scope, turn.name, attempt, plan.sent, usage):
            report.truncated_by_server = True
            self._metrics.truncations.inc()
        if attempt.number > 1:  # What a rejection caused is stored only once the retry has worked.
            with contextlib.suppress(PleatError):  # The reply matters more.
                await turn.store(plan, attempt)
        if reply.cost:
            report.costs.append(reply.cost)
        return context.Done(
            message=reply.message, finish_reason=reply.finish_reason, usage=usage, report=report
        )

    @contextlib.contextmanager
    def _counted(self, turn: Turn) -> Iterator[list[Plan]]:
        """Count and log a call once, by its last plan."""
        plans: list[Plan] = []
        try:
            yield plans
        except PleatError as error:
            if error.reason is Reason.CONTEXT_FULL:
                plans.clear()
                self._metrics.failed_fit()
            raise
        finally:
            if plans:
                self._metrics.fit(plans[-1].report, turn.model.name, turn.conversation.labels)


def _delta(delta: Delta) -> context.ChatResponse:
    response = context.ChatResponse()
    proto = response.delta
    proto.text = delta.text
    if delta.reasoning or delta.refusal or delta.tool_calls:
        proto.reasoning, proto.refusal = delta.reasoning, delta.refusal
        for call in delta.tool_calls:
            proto.tool_calls.add(
                index=call.index, id=call.id, name=call.name, arguments=call.arguments
            )
    return response


def _summaries(checkpoint: Checkpoint, *, ready: bool) -> list[context.Summary]:
    """List the clear marker and the summaries, oldest first. `ready` adds those not yet used."""
    marker = checkpoint.cleared
    return ([summary_proto(None, marker.upto, marker.covers, marker.at)] if marker else []) + [
        summary_proto(each.text, each.upto, each.hidden + each.covers, each.at)
        for each in checkpoint.summaries
        if ready or not each.ready
    ]
