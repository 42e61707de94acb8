"""One method for each RPC. The protos' comments are the reference for every field."""

from collections.abc import AsyncGenerator, Iterable, Mapping
from datetime import datetime
from typing import Any, ClassVar, Literal, Self, TypeVar, Unpack

from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from pleat.chat.v1.chat_pb2 import Conversation, Scope
from pleat.client.transport import Grpc, Metadata, Tls, Transport
from pleat.client.values import (
    Delta,
    FitReport,
    Fitted,
    Messages,
    NewFact,
    PromptOptions,
    Reply,
    bare_prompt,
)
from pleat.context.v1 import context_pb2
from pleat.distill.v1 import distill_pb2
from pleat.errors import PleatError, Reason
from pleat.formats.json_fields import dump
from pleat.formats.openai import add_messages
from pleat.formats.usage import read_usage

Decision = Literal["approve", "reject", "dismiss", "reopen"]
Status = Literal["pending", "approved", "rejected", "dismissed", "stale"]
_Page = TypeVar("_Page", bound=Message)
_MOST_ON_THE_LOOP = 2500  # Messages that take about 10 ms to convert.
_LARGEST_PAGE = 500


class BaseClient:
    """What `Client` and `SyncClient` share: a transport, and who is calling."""

    _connect: ClassVar[type[Grpc]] = Grpc

    def __init__(
        self,
        context: str = "127.0.0.1:50051",
        distill: str = "127.0.0.1:50052",
        *,
        token: str = "",
        tls: Tls | None = None,
        timeout: float | None = None,
        transport: Transport | None = None,
    ) -> None:
        """Make a client. It connects on its first call.

        `context` and `distill` are the services' addresses, `token` is a bearer token, and
        `timeout` is each call's deadline in seconds. `transport` takes the place of gRPC.
        """
        self.scope = Scope()
        self._metadata = _changed({}, token, None)
        self._timeout = timeout
        self._transport = transport or self._connect(context, distill, tls)

    def using(
        self,
        *,
        tenant: str | None = None,
        user: str | None = None,
        token: str | None = None,
        timeout: float | None = None,
        request_id: str | None = None,
    ) -> Self:
        """Return a client on the same connections, with the given things changed.

        It is cheap, so make one for each request. `tenant` and `user` say whose data the calls
        touch. `request_id` appears in each log line of those calls.
        """
        other = object.__new__(type(self))
        other.scope = Scope(
            tenant=self.scope.tenant if tenant is None else tenant,
            user=self.scope.user if user is None else user,
        )
        other._metadata = _changed(self._metadata, token, request_id)
        other._timeout = self._timeout if timeout is None else timeout
        other._transport = self._transport
        return other


class Client(BaseClient):
    """Calls both services from asyncio code. Make one, share it, and close it with `async with`.

    A call that fails raises `PleatError`.
    """

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the connections, which the clients from `using` share."""
        await self._transport.close()

    async def call(self, request: Message) -> Any:
        """Send a request proto as it is, with its own scope, and return the response proto."""
        return await self._transport.call(request, self._metadata, self._timeout)

    def stream(
        self, request: context_pb2.ChatRequest
    ) -> AsyncGenerator[context_pb2.ChatResponse, None]:
        """Send a `ChatRequest` as it is, and yield its events. Closing the generator cancels."""
        return self._transport.stream(request, self._metadata, self._timeout)

    # The context service

    async def chat(
        self,
        messages: Messages,
        *,
        params: Mapping[str, Any] | None = None,
        **prompt: Unpack[PromptOptions],
    ) -> AsyncGenerator[FitReport | Delta | Reply, None]:
        """Fit the whole transcript to the model's window, ask the model and stream its answer.

        It yields a `FitReport` before each attempt, then `Delta`s, then one `Reply`. `params` are
        OpenAI's, such as `temperature`. Closing the generator stops the model.
        """
        request = context_pb2.ChatRequest(
            prompt=bare_prompt(self.scope, prompt), params_json=dump(params) if params else ""
        )
        await self._fill(request.prompt.conversation, messages)
        del messages  # They may be many megabytes, and the stream may be long.
        events = self.stream(request)
        try:
            async for event in events:
                match event.WhichOneof("event"):
                    case "delta":
                        yield event.delta
                    case "fitted":
                        yield event.fitted
                    case "done":
                        yield Reply.of(event.done)
        finally:
            await events.aclose()

    async def reply(
        self,
        messages: Messages,
        *,
        params: Mapping[str, Any] | None = None,
        **prompt: Unpack[PromptOptions],
    ) -> Reply:
        """Do what `chat` does, and return only the finished answer."""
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
        """Return messages that fit the model's window, for a caller that asks the model itself.

        If the model server rejects them, call again with `rejection=(fitted, status, body)` to
        get a smaller prompt. That raises `PleatError` if no smaller prompt would help.
        """
        request = context_pb2.FitRequest(prompt=bare_prompt(self.scope, prompt))
        await self._fill(request.prompt.conversation, messages)
        if rejection:
            attempt, request.rejection.status, request.rejection.body = rejection
            request.rejection.fit_token = attempt.token
        return Fitted.of(await self.call(request))

    async def report_usage(self, fitted: Fitted, usage: Mapping[str, Any]) -> bool:
        """Hand back the `usage` of OpenAI's or Anthropic's reply to a `fit`, to calibrate counts.

        It returns True if the usage shows that the model server truncated the prompt. Usage that
        holds no counts is ignored.
        """
        if (counts := read_usage(usage)) is None:
            return False
        request = context_pb2.ReportUsageRequest(
            scope=self.scope, fit_token=fitted.token, usage=counts
        )
        response: context_pb2.ReportUsageResponse = await self.call(request)
        return response.truncated_by_server

    async def list_models(self) -> list[context_pb2.ModelInfo]:
        """List the configured models and their windows. With none configured it is empty."""
        return list((await self.call(context_pb2.ListModelsRequest())).models)

    async def get_summary(
        self, messages: Messages = (), *, conversation_id: str = ""
    ) -> context_pb2.Summary | None:
        """Return the summary that stands for the start of `messages`, or None.

        With only a `conversation_id`, it returns that conversation's newest summary.
        """
        request = context_pb2.GetSummaryRequest(conversation=self._conversation(conversation_id))
        await self._fill(request.conversation, messages)
        response = await self.call(request)
        return response.summary if response.HasField("summary") else None

    async def compact(
        self, messages: Messages, *, instructions: str = "", **prompt: Unpack[PromptOptions]
    ) -> context_pb2.CompactResponse:
        """Fold all but the last two messages into the summary now, and return it with its cost.

        `instructions` say what the summary should keep.
        """
        request = context_pb2.CompactRequest(
            prompt=bare_prompt(self.scope, prompt), instructions=instructions
        )
        await self._fill(request.prompt.conversation, messages)
        response: context_pb2.CompactResponse = await self.call(request)
        return response

    async def clear(self, messages: Messages, *, conversation_id: str) -> context_pb2.Summary:
        """Hide `messages` from the model for good, and return the marker that was stored."""
        request = context_pb2.ClearRequest(conversation=self._conversation(conversation_id))
        await self._fill(request.conversation, messages)
        response: context_pb2.ClearResponse = await self.call(request)
        return response.summary

    async def export_context(self) -> context_pb2.ExportResponse:
        """Return all that the context service stores about the user, with the pages joined."""
        request = context_pb2.ExportRequest(scope=self.scope)
        return await self._every_page(request, context_pb2.ExportResponse())

    async def forget_context(self, /, **target: Any) -> context_pb2.ForgetResponse:
        """Delete summaries and checkpoints, and return how many there were.

        Name one target: `conversation_id=…`, `whole_user=True` or `whole_tenant=True`.
        """
        request = context_pb2.ForgetRequest(scope=self.scope, **_only_one(target))
        response: context_pb2.ForgetResponse = await self.call(request)
        return response

    # The distill service

    async def distill(
        self, prompt: str, message_count: int, *, model: str = "", max_proposals: int | None = None
    ) -> distill_pb2.DistillResponse:
        """Ask a model with your own prompt, and return the proposals that pass the filter.

        `message_count` is how many messages the prompt shows. Nothing is stored.
        """
        request = distill_pb2.DistillRequest(
            scope=self.scope,
            prompt=prompt,
            message_count=message_count,
            model=model,
            max_proposals=max_proposals,
        )
        response: distill_pb2.DistillResponse = await self.call(request)
        return response

    async def propose(
        self,
        messages: Messages,
        *,
        conversation_id: str = "",
        model: str = "",
        instructions: str = "",
        max_proposals: int | None = None,
        at: datetime | None = None,
        time_zone: str = "",
    ) -> distill_pb2.ProposeResponse:
        """Read what is new in the whole transcript, and store proposals for a person to decide.

        `instructions` say what is worth remembering. `at` (default: now) and `time_zone` (an IANA
        name; default: UTC) give the model the user's date. A repeat gives the same proposals.
        """
        request = distill_pb2.ProposeRequest(
            conversation=self._conversation(conversation_id),
            model=model,
            instructions=instructions,
            max_proposals=max_proposals,
            at=_timestamp(at),
            time_zone=time_zone,
        )
        await self._fill(request.conversation, messages)
        response: distill_pb2.ProposeResponse = await self.call(request)
        return response

    async def list_proposals(
        self,
        status: Status | None = None,
        *,
        all_users: bool = False,
        newest_first: bool = False,
        page_size: int = 0,
        page_token: str = "",
    ) -> distill_pb2.ListProposalsResponse:
        """Return one page of the user's proposals, oldest first and doubted ones last.

        `all_users` lists the whole tenant's. `newest_first` lists decided ones, latest decision
        first. For the next page, pass the result's `next_page_token` as `page_token`.
        """
        request = distill_pb2.ListProposalsRequest(
            scope=self.scope,
            status=distill_pb2.ProposalStatus.Value(
                f"PROPOSAL_STATUS_{status or 'unspecified'}".upper()
            ),
            all_users=all_users,
            newest_first=newest_first,
            page_size=page_size,
            page_token=page_token,
        )
        response: distill_pb2.ListProposalsResponse = await self.call(request)
        return response

    async def get_proposal(self, proposal_id: str) -> distill_pb2.Proposal:
        """Return one of the user's proposals, with its evidence."""
        request = distill_pb2.GetProposalRequest(scope=self.scope, id=proposal_id)
        response: distill_pb2.GetProposalResponse = await self.call(request)
        return response.proposal

    async def resolve_proposal(
        self,
        proposal_id: str,
        decision: Decision,
        *,
        reviewer: str = "",
        note: str = "",
        edited_value: str | None = None,
        keep_both: bool = False,
        replaces: str | None = None,
    ) -> distill_pb2.Proposal:
        """Record a person's decision, and return the proposal as it now stands.

        With an approval, `edited_value` is remembered in place of the proposed value, and
        `keep_both` adds it beside the value that it would replace. Pass the `replaces` that the
        reviewer saw: if the fact has changed since, the proposal comes back stale.
        """
        request = distill_pb2.ResolveProposalRequest(
            scope=self.scope,
            id=proposal_id,
            decision=distill_pb2.Decision.Value(f"DECISION_{decision}".upper()),
            reviewer=reviewer,
            note=note,
            edited_value=edited_value,
            keep_both=keep_both,
            replaces=replaces,
        )
        response: distill_pb2.ResolveProposalResponse = await self.call(request)
        return response.proposal

    async def list_facts(
        self, *, query: str = "", limit: int | None = None, include_expired: bool = False
    ) -> list[distill_pb2.Fact]:
        """List the user's facts, oldest first, or those that match `query`, best first.

        It reads every page, or stops at `limit` facts.
        """
        facts: list[distill_pb2.Fact] = []
        request = distill_pb2.ListFactsRequest(
            scope=self.scope, query=query, include_expired=include_expired
        )
        while (wanted := _LARGEST_PAGE if limit is None else limit - len(facts)) > 0:
            request.page_size = min(wanted, _LARGEST_PAGE)
            page = await self.call(request)
            facts += page.facts
            if not page.next_page_token:
                break
            request.page_token = page.next_page_token
        return facts

    async def add_facts(
        self, facts: Iterable[NewFact], *, reviewer: str = ""
    ) -> distill_pb2.AddFactsResponse:
        """Store facts on a person's word, each `{"name": …, "value": …}`. No model is called.

        A repeat adds nothing. The result's `withheld` lists those that held a secret.
        """
        request = distill_pb2.AddFactsRequest(scope=self.scope, reviewer=reviewer)
        for fact in facts:
            fields: dict[str, Any] = {**fact}
            for name in ("expires_at", "said_at"):
                fields[name] = _timestamp(fields.get(name))
            request.facts.add(**fields)
        response: distill_pb2.AddFactsResponse = await self.call(request)
        return response

    async def update_fact(
        self,
        fact_id: str,
        *,
        value: str | None = None,
        expires_at: datetime | None = None,
        never_expires: bool = False,
        reviewer: str = "",
        replaces: str | None = None,
    ) -> distill_pb2.Fact:
        """Change a fact's value or its expiry, and return it. The old value stays in its history.

        Pass the value that the person saw as `replaces`: if the fact now has another, the call
        fails with `ALREADY_DECIDED`.
        """
        request = distill_pb2.UpdateFactRequest(
            scope=self.scope,
            id=fact_id,
            value=value,
            expires_at=_timestamp(expires_at),
            never_expires=never_expires,
            reviewer=reviewer,
            replaces=replaces,
        )
        response: distill_pb2.UpdateFactResponse = await self.call(request)
        return response.fact

    async def export_facts(self) -> distill_pb2.ExportResponse:
        """Return all of the user's facts, proposals and decisions, with the pages joined."""
        request = distill_pb2.ExportRequest(scope=self.scope)
        return await self._every_page(request, distill_pb2.ExportResponse())

    async def forget_facts(self, /, **target: Any) -> distill_pb2.ForgetResponse:
        """Delete facts and proposals, and return how many there were.

        Name one target: `fact_id=…`, `proposal_id=…` (if it is undecided), `conversation_id=…`,
        `whole_user=True` or `whole_tenant=True`.
        """
        request = distill_pb2.ForgetRequest(scope=self.scope, **_only_one(target))
        response: distill_pb2.ForgetResponse = await self.call(request)
        return response

    def _conversation(self, conversation_id: str) -> Conversation:
        return Conversation(scope=self.scope, id=conversation_id)

    async def _fill(self, conversation: Conversation, messages: Messages) -> None:
        if isinstance(messages, bytes):
            conversation.MergeFromString(messages)
        elif len(messages) > _MOST_ON_THE_LOOP:
            await self._transport.offload(lambda: add_messages(conversation, messages))
        else:
            add_messages(conversation, messages)

    async def _every_page(self, request: Any, whole: _Page) -> _Page:
        while True:
            page = await self.call(request)
            request.page_token, page.next_page_token = page.next_page_token, ""
            whole.MergeFrom(page)
            if not request.page_token:
                return whole


def _changed(metadata: Metadata, token: str | None, request_id: str | None) -> Metadata:
    """Copy the metadata with a new token or request id. An empty one is removed."""
    changes = (
        ("authorization", token and f"Bearer {token}", "a token", Reason.UNAUTHENTICATED),
        ("x-request-id", request_id, "a request id", Reason.INVALID_REQUEST),
    )
    changed = {**metadata}
    for key, value, name, reason in changes:
        if value:
            if not (value.isascii() and value.isprintable()):  # gRPC's own error would quote it.
                raise PleatError(reason, f"{name} must be printable ASCII, on one line")
            changed[key] = value
        elif value is not None:
            changed.pop(key, None)
    return changed


def _timestamp(moment: datetime | None) -> Timestamp | None:
    if moment is None:
        return None
    stamp = Timestamp()
    # A naive time is local, but protobuf would take it for UTC.
    stamp.FromDatetime(moment if moment.tzinfo else moment.astimezone())
    return stamp


def _only_one(target: dict[str, Any]) -> dict[str, Any]:
    """Reject several targets: a proto would keep the last, which may be the widest."""
    if len(target) != 1:
        raise PleatError(Reason.INVALID_REQUEST, "name exactly one target to forget")
    return target
