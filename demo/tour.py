"""What the demo asks of the services, and how it shows their answers."""

import re
from collections.abc import Iterable

from google.protobuf.message import Message
from rich.padding import Padding

from demo.chat import ANSWERED_IN, QUESTION, long_chat
from pleat.client import Client, Delta, FitReport, Reply
from pleat.context.v1.context_pb2 import RejectionKind, WindowSource
from pleat.distill.v1.distill_pb2 import CHECK_DOUBTED, ProposeResponse
from pleat_cli.terminal import console, plain


async def fit_and_answer(client: Client, window: int | None) -> None:
    messages = long_chat()
    largest = max(len(m["content"]) for m in messages if m["role"] == "tool")
    _heading("1. A chat that is too long")
    _line(f"{len(messages)} messages, with a tool result of {largest:,} characters.")
    _line(f"The last one asks: {QUESTION}")
    _line(f"Only message {ANSWERED_IN} says: {messages[ANSWERED_IN]['content']}", "dim")

    _heading("2. Chat")
    async for event in client.chat(
        messages,
        model="assistant",
        conversation_id="trip",
        window=window,
        params=None if window else {"temperature": 0},
    ):
        match event:
            case FitReport():
                _show_attempt(event)
            case Delta():
                console.print("".join(filter(str.isprintable, event.text)), end="", style="green")
            case Reply():
                console.print()
                spent = ", ".join(f"{c.spent:,} ({c.purpose})" for c in event.report.costs)
                _line(f"Tokens spent: {spent or 'the server did not say'}.")
                details = event.report.details

    _heading("3. GetSummary")
    if summary := await client.get_summary(messages, conversation_id="trip"):
        _line(f"It covers {summary.covers} messages, up to number {summary.upto}:")
        _line(summary.text, "cyan")
    _line(f"Kept exactly, by code: {' '.join(details)}")


async def propose_and_decide(client: Client) -> None:
    _heading("4. Propose, from the same chat")
    first = await client.propose(long_chat(), conversation_id="trip", max_proposals=2)
    _show_proposals(first)
    if len(first.proposals) < 2:
        _line("That is too few to approve one and reject another.")
        return

    _heading("5. A person decides")
    kept, *_, rejected = first.proposals
    await client.resolve_proposal(kept.id, "approve", reviewer="demo")
    await client.resolve_proposal(rejected.id, "reject", reviewer="demo")
    _line(f"Approved: {kept.name} = {kept.value}")
    _line(f"Rejected: {rejected.name} = {rejected.value}")
    _line(f"Facts now: {'; '.join(f'{f.name} = {f.value}' for f in await client.list_facts())}")

    _heading("6. Propose, when the user says the rejected thing in a new chat")
    repeated = [{"role": "user", "content": rejected.value}]
    _line(repeated[0]["content"], "dim")
    again = await client.propose(repeated, conversation_id="again", max_proposals=1)
    _show_proposals(again)
    back = any(proposal.value == rejected.value for proposal in again.proposals)
    _line(f"The rejected value {'came back under another name' if back else 'is not among them'}.")


def show_metrics(page: str) -> None:
    _heading("7. The metrics that moved")
    for line in page.splitlines():
        series, _, value = line.rpartition(" ")
        if series.startswith("pleat_") and "_total" in series and float(value):
            name = re.sub(r'model="\w+",|,model="\w+"', "", series)
            _line(f"{name} {float(value):.0f}")


def _show_attempt(report: FitReport) -> None:
    if report.rejection:
        kind = RejectionKind.Name(report.rejection).removeprefix("REJECTION_KIND_")
        _line(f"The model server rejected it: {kind}.", "red")
    source = WindowSource.Name(report.window_source).removeprefix("WINDOW_SOURCE_").lower()
    _line(
        f"Attempt {report.attempts}: window {report.window:,} ({source}), sends "
        f"{report.tokens_after:,} of {report.tokens_before:,} tokens. {report.summary.covers} "
        f"messages folded, {len(report.shortened)} shortened, {len(report.dropped)} dropped. "
        + report.fold_error
    )
    if report.recalled:
        _line(f"Recalled word for word, from messages {', '.join(map(str, report.recalled))}.")


def _show_proposals(response: ProposeResponse) -> None:
    for proposal in response.proposals:
        doubt = "" if proposal.grounded else " (not in the user's words)"
        doubt += " (the check doubts it)" if proposal.check == CHECK_DOUBTED else ""
        _line(f"{proposal.name} = {proposal.value}{doubt}", "bold")
        _line(f"message {proposal.evidence[0].index}: {proposal.evidence[0].quote}", "dim", 4)
    _line(f"Dropped: {', '.join(_counts(response.dropped))}")
    _line(f"Withheld: {', '.join(_counts(response.withheld))}")


def _counts(counters: Message) -> Iterable[str]:
    return (f"{field.name} {getattr(counters, field.name)}" for field in counters.DESCRIPTOR.fields)


def _heading(text: str) -> None:
    console.print(f"\n{text}", style="bold")


def _line(text: str, style: str = "", indent: int = 2) -> None:
    console.print(Padding(plain(text, style), (0, 0, 0, indent), expand=False))
