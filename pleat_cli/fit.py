"""`pleat fit`: shows what would be kept, shortened, folded or dropped, and what recalled."""

import argparse
from collections import Counter
from itertools import groupby

from rich.table import Table

from pleat.client import Client, FitReport, as_dict
from pleat.errors import invalid
from pleat.formats.json_fields import JsonObject
from pleat.formats.openai import message_from_openai
from pleat.formats.text import text_of
from pleat_app.settings import Settings
from pleat_cli.chat_file import Chat
from pleat_cli.dry_run import add_file_arguments, count, dry_run
from pleat_cli.terminal import console, plain

_STYLES = {
    "kept": "green",
    "shortened": "yellow",
    "folded": "cyan",
    "to fold": "cyan",
    "dropped": "red",
}
_MARKS = ("quoted", "recalled")  # The ways in which text of a hidden message is still sent.
_ENDS = 3  # The messages that are shown at each end of a long run with one fate.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    parser.add_argument("--model", help="the model to fit to (default: the file's)")
    parser.add_argument("--window", type=count, metavar="TOKENS", help="use at most this window")
    parser.add_argument("--no-compact", action="store_true", help="never fold, so call no model")
    parser.add_argument("--no-recall", action="store_true", help="never recall hidden text")
    parser.add_argument("--all", action="store_true", help="list every message and detail")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    return dry_run(_fit, _show, arguments, settings)


async def _fit(client: Client, chat: Chat, arguments: argparse.Namespace) -> JsonObject:
    if not (model := arguments.model or chat.model):
        raise invalid("--model", "is needed, since the file names none")
    fitted = await client.fit(
        chat.messages,
        model=model,
        tools=chat.tools,
        max_output_tokens=chat.max_completion_tokens or chat.max_tokens,
        window=arguments.window,
        compact=False if arguments.no_compact else None,
        recall=False if arguments.no_recall else None,
    )
    return {
        "model": model,
        "fates": _fates(len(chat.messages), fitted.report),
        "report": as_dict(fitted.report),
        "messages": fitted.messages,
    }


def _fates(messages: int, report: FitReport) -> list[str]:
    covered = range(report.summary.upto + 1) if report.HasField("summary") else ()
    fates = dict.fromkeys(report.shortened, "shortened")
    fates |= dict.fromkeys(report.dropped, "to fold" if report.fold_error else "dropped")
    fates |= dict.fromkeys({*covered} - {*report.pinned}, "folded")
    return [fates.get(index, "kept") for index in range(messages)]


def _show(result: JsonObject, chat: Chat, arguments: argparse.Namespace) -> None:
    report, fates = result["report"], result["fates"]
    source = report["window_source"].removeprefix("WINDOW_SOURCE_").lower()
    totals = ", ".join(f"{n:,} {fate}" for fate, n in Counter[str](fates).items())
    marks = {index: mark for mark in _MARKS for index in report[mark]}
    console.print(_table(chat, fates, marks, arguments.all))
    console.print()
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="bold", no_wrap=True)
    facts.add_column(overflow="fold")
    facts.add_row("Model", plain(f"{result['model']}, window of {report['window']:,} ({source})"))
    facts.add_row("Tokens", f"{report['tokens_before']:,} before, {report['tokens_after']:,} sent")
    facts.add_row("Messages", totals)
    for mark in _MARKS:
        if indexes := report[mark]:
            shown = _few([f"#{index}" for index in indexes], arguments.all)
            facts.add_row(mark.capitalize(), f"text from {shown}")
    if report["repairs"]:
        repairs = Counter(r["kind"].removeprefix("REPAIR_KIND_").lower() for r in report["repairs"])
        facts.add_row("Repairs", ", ".join(f"{n} {kind}" for kind, n in repairs.items()))
    if details := report["details"]:
        shown = _few(details, arguments.all)
        facts.add_row("Details", plain(f"{len(details)} kept exactly: {shown}"))
    if report["fold_error"]:
        facts.add_row("No summary", plain(report["fold_error"]))
        facts.add_row("", "Until one can be written, the messages to fold are left out.")
    for number, line in enumerate(report.get("summary", {}).get("text", "").splitlines()):
        facts.add_row("" if number else "Summary", plain(line))
    console.print(facts)


def _few(words: list[str], every: bool) -> str:
    return " ".join(words if every or len(words) <= 8 else [*words[:8], "…"])


def _table(chat: Chat, fates: list[str], marks: dict[int, str], every: bool) -> Table:
    table = Table(box=None, pad_edge=False, expand=True)
    table.add_column("#", justify="right", style="dim")
    table.add_column("Fate")
    table.add_column("Role")
    table.add_column("Text", no_wrap=True, ratio=1)
    runs = groupby(range(len(fates)), lambda index: (fates[index], marks.get(index)))
    for (fate, mark), group in runs:
        run, label = list(group), plain(fate, _STYLES[fate])
        if mark:
            label.append(f", {mark}", "magenta")
        hidden = (
            range(0) if every or mark == "recalled" else range(run[0] + _ENDS, run[-1] + 1 - _ENDS)
        )
        for index in run:
            message = chat.messages[index]
            if index not in hidden or len(hidden) == 1:
                table.add_row(str(index), label, message["role"], plain(_gist(message)))
            elif index == hidden[0]:
                table.add_row("", label, "", plain(f"({len(hidden):,} more)", "dim"))
    return table


def _gist(message: JsonObject) -> str:
    proto = message_from_openai(message)
    calls = (f"{call.name}({call.arguments[:200]})" for call in proto.tool_calls)
    return " ".join((text_of(proto)[:400], *calls))
