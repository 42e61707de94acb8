"""The context service's RPCs."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from datetime import UTC, datetime

import msgspec
import structlog

from context_service import requests
from context_service.attempts import MAX_ATTEMPTS, Attempt, Ticket
from context_service.clearing import Marker
from context_service.conversation import Conversation, summary_proto
from context_service.fitting import Fitted, Fitting
from context_service.folds import Folds
from context_service.metrics import Metrics, outcome_of
from context_service.record import Record
from context_service.settings import ContextSettings
from context_service.store import Key, Store
from pleat.chat.v1 import chat_pb2 as chat
from pleat.context.v1 import context_pb2 as context
from pleat.errors import PleatError, Reason, invalid
from pleat.models.interface import Rejected, Rejection, Reply, Request
from pleat.models.model import Model
from pleat.models.registry import Models
from pleat.models.rejections import read_rejection, rejected

log = structlog.get_logger()


class ContextServicer:
    def __init__(
        self,
        settings: ContextSettings,
        store: Store,
        models: Models,
        folds: Folds,
        metrics: Metrics,
    ) -> None:
        self._settings = settings
        self._store = store
        self._models = models
        self._folds = folds
        self._metrics = metrics
        self._params = requests.PARAMS.union(settings.extra_params)

    async def Fit(self, request: context.FitRequest) -> context.FitResponse:
        prompt, rejection = request.prompt, request.rejection
        fitting = await self._fitting(prompt)
        with self._counted(fitting) as attempts:
            attempt = Attempt()
            if request.HasField("rejection"):
                scope = prompt.conversation.scope
                ticket = Ticket.read(rejection.fit_token, scope, "rejection.fit_token")
                if ticket.model != prompt.model:
                    raise invalid("rejection.fit_token", "comes from a Fit to another model")
                said = requests.texts_in(prompt)
                refusal = await asyncio.to_thread(
                    read_rejection, rejection.status, rejection.body, said
                )
                attempt = await self._after(refusal, ticket, fitting, scope.tenant)
            fitted = await fitting.fit(attempt)
            attempts.append(fitted)
        return context.FitResponse(
            messages=fitted.messages, report=fitted.report, fit_token=fitted.ticket.token()
        )

    async def Chat(self, request: context.ChatRequest) -> AsyncIterator[context.ChatResponse]:
        prompt = request.prompt
        params = requests.read_params(request.params_json, self._params)
        fitting = await self._fitting(prompt)
        asking = Request((), prompt.conversation.scope, "chat", prompt.tools, params)
        with self._counted(fitting) as attempts:
            attempt = Attempt()
            while True:
                fitted = await fitting.fit(attempt)
                attempts.append(fitted)
                yield context.ChatResponse(fitted=fitted.report)
                ticket = fitted.ticket
                limit = ticket.allowance if ticket.limited else None
                asking = replace(asking, messages=fitted.messages, max_output_tokens=limit)
                try:
                    async with contextlib.aclosing(fitting.model.stream(asking)) as events:
                        async for event in events:
                            if isinstance(event, Reply):
                                done = self._done(event, fitted, fitting.model)
                            else:
                                yield context.ChatResponse(delta=msgspec.to_builtins(event))
                    break
                except Rejected as error:
                    if not error.rejection.curable:
                        raise
                    attempt = await self._after(error.rejection, ticket, fitting, tenant=None)
                    await fitting.reload()
        yield context.ChatResponse(done=done)

    async def ReportUsage(self, request: context.ReportUsageRequest) -> context.ReportUsageResponse:
        ticket = Ticket.read(request.fit_token, request.scope, "fit_token")
        if not request.HasField("usage") or request.usage.input_tokens < 0:
            raise invalid("usage", "must be set, with input_tokens of 0 or more")
        model = await self._models.get(ticket.model)
        truncated = self._calibrate(model, ticket, request.usage, request.scope.tenant)
        return context.ReportUsageResponse(truncated_by_server=truncated)

    async def ListModels(self, request: context.ListModelsRequest) -> context.ListModelsResponse:
        async def info(name: str) -> context.ModelInfo:
            window = await (await self._models.get(name)).window()
            return context.ModelInfo(
                name=name,
                window=window.tokens,
                window_source=context.WindowSource.Value(f"WINDOW_SOURCE_{window.source.name}"),
            )

        models = await asyncio.gather(*map(info, self._models.names))
        return context.ListModelsResponse(models=models)

    async def GetSummary(self, request: context.GetSummaryRequest) -> context.GetSummaryResponse:
        given = request.conversation
        if given.messages:
            conversation = await Conversation.open(self._store, given)
            summary = conversation.record.summary(conversation.transcript)
            return context.GetSummaryResponse(summary=conversation.shown(summary))
        if not given.id:
            raise invalid("conversation", "needs an id or messages")
        record = await self._store.load(Key.named(given.scope, given.id))
        return context.GetSummaryResponse(summary=_newest(record))

    async def Compact(self, request: context.CompactRequest) -> context.CompactResponse:
        if len(request.instructions) > requests.MAX_INSTRUCTIONS:
            limit = requests.MAX_INSTRUCTIONS
            raise invalid("instructions", f"may have at most {limit} characters")
        fitting = await self._fitting(request.prompt)
        return await fitting.compact(request.instructions)

    async def Clear(self, request: context.ClearRequest) -> context.ClearResponse:
        if not request.conversation.id:
            raise invalid("conversation.id", "must be set")
        conversation = await Conversation.open(self._store, request.conversation)
        if not conversation.whole.body:
            raise invalid("conversation.messages", "must hold the messages to clear")
        marker = Marker.after(conversation.whole, datetime.now(UTC), conversation.record.cleared)
        record, _ = await self._store.update(conversation.key, None, lambda r: r.clear(marker))
        return context.ClearResponse(summary=_newest(record))

    async def Forget(self, request: context.ForgetRequest) -> context.ForgetResponse:
        target = requests.forget_target(request)
        key = Key.named(request.scope, request.conversation_id)
        start_of_key = {"whole_tenant": key[:1], "whole_user": key[:2]}.get(target, key)
        conversations, checkpoints = await self._store.forget(start_of_key)
        if request.whole_tenant:
            await self._models.forget(key.tenant)
        return context.ForgetResponse(conversations=conversations, checkpoints=checkpoints)

    async def Export(self, request: context.ExportRequest) -> context.ExportResponse:
        raise PleatError(Reason.INTERNAL, "Export is not built yet.")

    async def _fitting(self, prompt: context.Prompt) -> Fitting:
        requests.check_prompt(prompt)
        model = await self._models.get(prompt.model)
        conversation = await Conversation.open(self._store, prompt.conversation)
        return Fitting(prompt, model, conversation, self._folds, self._settings)

    async def _after(
        self, refusal: Rejection, ticket: Ticket, fitting: Fitting, tenant: str | None
    ) -> Attempt:
        """Learn from a refusal: for one `tenant` when a caller reported it, else for all."""
        if not refusal.curable:
            raise rejected(refusal)
        self._metrics.rejection(refusal.kind)
        model = fitting.model
        await model.learn(refusal, tenant)
        model.calibration.observe(ticket.sent, refusal.prompt_tokens or 0, tenant, refused=True)
        if ticket.attempt.number == MAX_ATTEMPTS:
            raise rejected(refusal)
        target = await fitting.target()
        return ticket.after(refusal, target.window.tokens, target.scale)

    def _done(self, reply: Reply, fitted: Fitted, model: Model) -> context.Done:
        done = context.Done(
            message=reply.message, finish_reason=reply.finish_reason, report=fitted.report
        )
        if reply.cost:
            done.usage.CopyFrom(reply.cost.usage)
            done.report.costs.append(reply.cost)
            done.report.truncated_by_server = self._calibrate(
                model, fitted.ticket, done.usage, None
            )
        return done

    def _calibrate(
        self, model: Model, ticket: Ticket, usage: chat.Usage, tenant: str | None
    ) -> bool:
        """Whether the server read only part of the prompt."""
        if model.calibration.truncated(ticket.sent, usage.input_tokens, tenant):
            self._metrics.truncation()
            return True
        model.calibration.observe(ticket.sent, usage.input_tokens, tenant)
        return False

    @contextlib.contextmanager
    def _counted(self, fitting: Fitting) -> Iterator[list[Fitted]]:
        """Counts a call once, by its last attempt."""
        attempts: list[Fitted] = []
        try:
            yield attempts
        except PleatError as error:
            if error.reason is Reason.CONTEXT_FULL:
                attempts.clear()
                self._metrics.failed_fit()
            raise
        finally:
            if attempts:
                self._metrics.fit(attempts[-1].report)
                _log_fit(attempts[-1].report, fitting)


def _log_fit(report: context.FitReport, fitting: Fitting) -> None:
    if (outcome := outcome_of(report)) != "unchanged" or report.attempts > 1:
        log.info(
            "fit",
            outcome=outcome,
            model=fitting.model.name,
            window=report.window,
            tokens_before=report.tokens_before,
            tokens_after=report.tokens_after,
            shortened=len(report.shortened),
            dropped=len(report.dropped),
            attempts=report.attempts,
            **fitting.labels,
        )


def _newest(record: Record) -> context.Summary | None:
    if used := [summary for summary in record.summaries if not summary.ready]:
        last = used[-1]
        return summary_proto(last.text, last.upto, last.hidden + last.covers, last.at)
    marker = record.cleared
    return summary_proto(None, marker.upto, marker.covers, marker.at) if marker else None
