"""One method for each RPC. The protos' comments are the reference for every field."""

import copy
from collections.abc import AsyncGenerator, Mapping
from datetime import datetime
from typing import Any, Literal, Self, TypeVar, Unpack

import grpc

from pleat.chat.v1.chat_pb2 import Conversation, Scope
from pleat.client.channels import Tls, open_channel, read_failure
from pleat.client.values import (
    Delta,
    FitReport,
    Fitted,
    Messages,
    PromptOptions,
    Reply,
    bare_prompt,
    fill,
    usage_from_openai,
)
from pleat.context.v1 import context_pb2
from pleat.context.v1.context_pb2_grpc import ContextServiceStub
from pleat.distill.v1 import distill_pb2
from pleat.distill.v1.distill_pb2_grpc import DistillServiceStub
from pleat.errors import PleatError, Reason
from pleat.formats.json_fields import dump

Decision = Literal["approve", "reject", "dismiss", "reopen"]
Status = Literal["pending", "approved", "rejected", "dismissed", "stale"]
_Request = TypeVar("_Request")
_Response = TypeVar("_Response")


class Client:
    """Calls both services. Make one in a running event loop, and share it.

    `timeout` is each call's deadline in seconds. A call that fails raises `PleatError`.
    """

    def __init__(
        self,
        context: str = "127.0.0.1:50051",
        distill: str = "127.0.0.1:50052",
        *,
        token: str = "",
        tls: Tls | None = None,
        timeout: float | None = None,
    ) -> None:
        self._metadata = _bearer(token)
        self._timeout = timeout
        self._scope = Scope()
        self._channels = open_channel(context, tls), open_channel(distill, tls)
        self._context = ContextServiceStub(self._channels[0])
        self._distill = DistillServiceStub(self._channels[1])

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        for channel in self._channels:
            await channel.close()

    def using(
        self,
        *,
        tenant: str | None = None,
        user: str | None = None,
        token: str | None = None,
        timeout: float | None = None,
    ) -> Self:
        """The same connections with another scope, token or deadline. Cheap: use it per call."""
        other = copy.copy(self)
        other._scope = Scope(
            tenant=self._scope.tenant if tenant is None else tenant,
            user=self._scope.user if user is None else user,
        )
        other._metadata = self._metadata if token is None else _bearer(token)
        other._timeout = self._timeout if timeout is None else timeout
        return other

    # The context service

    async def chat(
        self,
        messages: Messages,
        *,
        params: Mapping[str, Any] | None = None,
        **prompt: Unpack[PromptOptions],
    ) -> AsyncGenerator[FitReport | Delta | Reply, None]:
        """Yield a report before each attempt, then deltas, then one reply. Closing it cancels."""
        request = context_pb2.ChatRequest(
            prompt=bare_prompt(self._scope, prompt), params_json=dump(params) if params else ""
        )
        await fill(request.prompt.conversation, messages)
        call = self._context.Chat(request, metadata=self._metadata, timeout=self._timeout)
        try:
            async for event in call:
                match event.WhichOneof("event"):
                    case "delta":
                        yield event.delta
                    case "fitted":
                        yield event.fitted
                    case "done":
                        yield Reply.of(event.done)
        except grpc.aio.AioRpcError as error:
            raise read_failure(error) from None
        finally:
            call.cancel()

    async def reply(
        self,
        messages: Messages,
        *,
        params: Mapping[str, Any] | None = None,
        **prompt: Unpack[PromptOptions],
    ) -> Reply:
        """`chat`, for a caller that wants only the finished answer."""
        events = self.chat(messages, params=params, **prompt)
        (reply,) = [event async for event in events if isinstance(event, Reply)]
        return reply

    async def fit(
        self,
        messages: Messages,
        *,
        rejection: tuple[Fitted, int, str] | None = None,
        **prompt: Unpack[PromptOptions],
    ) -> Fitted:
        """`rejection` is the last attempt, with the HTTP status and the body that refused it."""
        request = context_pb2.FitRequest(prompt=bare_prompt(self._scope, prompt))
        await fill(request.prompt.conversation, messages)
        if rejection:
            attempt, request.rejection.status, request.rejection.body = rejection
            request.rejection.fit_token = attempt.token
        return Fitted.of(await self._call(self._context.Fit, request))

    async def report_usage(self, fitted: Fitted, usage: Mapping[str, Any]) -> bool:
        """Calibrate counts from OpenAI's `usage`. True if the model server cut the prompt."""
        request = context_pb2.ReportUsageRequest(
            scope=self._scope, fit_token=fitted.token, usage=usage_from_openai(usage)
        )
        return (await self._call(self._context.ReportUsage, request)).truncated_by_server

    async def list_models(self) -> list[context_pb2.ModelInfo]:
        response = await self._call(self._context.ListModels, context_pb2.ListModelsRequest())
        return list(response.models)

    async def get_summary(
        self, messages: Messages = (), *, conversation_id: str = ""
    ) -> context_pb2.Summary | None:
        request = context_pb2.GetSummaryRequest(conversation=self._conversation(conversation_id))
        await fill(request.conversation, messages)
        response = await self._call(self._context.GetSummary, request)
        return response.summary if response.HasField("summary") else None

    async def compact(
        self, messages: Messages, *, instructions: str = "", **prompt: Unpack[PromptOptions]
    ) -> context_pb2.CompactResponse:
        request = context_pb2.CompactRequest(
            prompt=bare_prompt(self._scope, prompt), instructions=instructions
        )
        await fill(request.prompt.conversation, messages)
        return await self._call(self._context.Compact, request)

    async def clear(self, messages: Messages, *, conversation_id: str) -> context_pb2.Summary:
        request = context_pb2.ClearRequest(conversation=self._conversation(conversation_id))
        await fill(request.conversation, messages)
        return (await self._call(self._context.Clear, request)).summary

    async def forget_context(self, **target: Any) -> context_pb2.ForgetResponse:
        """Takes one of `conversation_id=…`, `whole_user=True` and `whole_tenant=True`."""
        request = context_pb2.ForgetRequest(scope=self._scope, **_only_one(target))
        return await self._call(self._context.Forget, request)

    # The distill service

    async def distill(
        self, prompt: str, message_count: int, *, model: str = "", max_proposals: int | None = None
    ) -> distill_pb2.DistillResponse:
        request = distill_pb2.DistillRequest(
            scope=self._scope,
            prompt=prompt,
            message_count=message_count,
            model=model,
            max_proposals=max_proposals,
        )
        return await self._call(self._distill.Distill, request)

    async def propose(
        self,
        messages: Messages,
        *,
        conversation_id: str = "",
        model: str = "",
        instructions: str = "",
        max_proposals: int | None = None,
        at: datetime | None = None,
    ) -> distill_pb2.ProposeResponse:
        request = distill_pb2.ProposeRequest(
            conversation=self._conversation(conversation_id),
            model=model,
            instructions=instructions,
            max_proposals=max_proposals,
        )
        await fill(request.conversation, messages)
        if at:
            request.at.FromDatetime(at.astimezone())  # Protobuf takes a naive time for UTC.
        return await self._call(self._distill.Propose, request)

    async def list_proposals(
        self,
        status: Status | None = None,
        *,
        all_users: bool = False,
        page_size: int = 0,
        page_token: str = "",
    ) -> distill_pb2.ListProposalsResponse:
        """One page, oldest first."""
        request = distill_pb2.ListProposalsRequest(
            scope=self._scope,
            status=distill_pb2.ProposalStatus.Value(
                f"PROPOSAL_STATUS_{status or 'unspecified'}".upper()
            ),
            all_users=all_users,
            page_size=page_size,
            page_token=page_token,
        )
        return await self._call(self._distill.ListProposals, request)

    async def get_proposal(self, proposal_id: str) -> distill_pb2.Proposal:
        request = distill_pb2.GetProposalRequest(scope=self._scope, id=proposal_id)
        return (await self._call(self._distill.GetProposal, request)).proposal

    async def resolve_proposal(
        self,
        proposal_id: str,
        decision: Decision,
        *,
        reviewer: str = "",
        note: str = "",
        edited_value: str | None = None,
        keep_both: bool = False,
    ) -> distill_pb2.Proposal:
        request = distill_pb2.ResolveProposalRequest(
            scope=self._scope,
            id=proposal_id,
            decision=distill_pb2.Decision.Value(f"DECISION_{decision}".upper()),
            reviewer=reviewer,
            note=note,
            edited_value=edited_value,
            keep_both=keep_both,
        )
        return (await self._call(self._distill.ResolveProposal, request)).proposal

    async def list_facts(self) -> list[distill_pb2.Fact]:
        """All of the user's facts, oldest first."""
        facts: list[distill_pb2.Fact] = []
        request = distill_pb2.ListFactsRequest(scope=self._scope, page_size=500)
        while True:
            page = await self._call(self._distill.ListFacts, request)
            facts += page.facts
            if not page.next_page_token:
                return facts
            request.page_token = page.next_page_token

    async def forget_facts(self, **target: Any) -> distill_pb2.ForgetResponse:
        """Takes `fact_id=…`, or one of the targets of `forget_context`."""
        request = distill_pb2.ForgetRequest(scope=self._scope, **_only_one(target))
        return await self._call(self._distill.Forget, request)

    def _conversation(self, conversation_id: str) -> Conversation:
        return Conversation(scope=self._scope, id=conversation_id)

    async def _call(
        self, method: "grpc.aio.UnaryUnaryMultiCallable[_Request, _Response]", request: _Request
    ) -> _Response:
        try:
            return await method(request, metadata=self._metadata, timeout=self._timeout)
        except grpc.aio.AioRpcError as error:
            raise read_failure(error) from None


def _bearer(token: str) -> tuple[tuple[str, str], ...]:
    if not (token.isascii() and token.isprintable()):  # gRPC's own error would quote the token.
        raise PleatError(Reason.UNAUTHENTICATED, "a token must be printable ASCII, on one line")
    return (("authorization", f"Bearer {token}"),) if token else ()


def _only_one(target: dict[str, Any]) -> dict[str, Any]:
    """A proto would keep the last of several targets, which may be the widest."""
    if len(target) != 1:
        raise PleatError(Reason.INVALID_REQUEST, "name exactly one target to forget")
    return target
