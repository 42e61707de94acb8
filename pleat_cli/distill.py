"""`pleat distill`: shows the proposals that a chat would give."""

import argparse

from rich.padding import Padding

from pleat.client import Client, as_dict
from pleat.formats.json_fields import JsonObject
from pleat_app.settings import Settings
from pleat_cli.chat_file import Chat
from pleat_cli.dry_run import add_file_arguments, count, dry_run
from pleat_cli.terminal import console, plain

# The rest of a proposal's fields describe its place in the ledger, which is thrown away.
_FIELDS = ("name", "value", "confidence", "turns", "evidence", "grounded", "check", "retracts")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    parser.add_argument("--model", default="", help="the model to ask (default: utility_model)")
    parser.add_argument("--instructions", default="", help="what is worth remembering")
    parser.add_argument("--time-zone", default="", help="the user's, such as Europe/Oslo")
    parser.add_argument("--max-proposals", type=count, metavar="N", help="default: 10")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    return dry_run(_propose, _show, arguments, settings)


async def _propose(client: Client, chat: Chat, arguments: argparse.Namespace) -> JsonObject:
    response = await client.propose(
        chat.messages,
        model=arguments.model,
        instructions=arguments.instructions,
        max_proposals=arguments.max_proposals,
        time_zone=arguments.time_zone,
    )
    result = as_dict(response)
    result["proposals"] = [{key: each.get(key) for key in _FIELDS} for each in result["proposals"]]
    return result


def _show(result: JsonObject, chat: Chat, arguments: argparse.Namespace) -> None:
    for proposal in result["proposals"]:
        statement = plain(f"{proposal['name']}: {proposal['value']}", "bold")
        if proposal["retracts"]:
            statement.append("  (retracts it)", "not bold cyan")
        if proposal["check"] == "CHECK_DOUBTED":
            statement.append("  (doubted: the user may not have said this)", "not bold yellow")
        elif not proposal["grounded"]:
            statement.append("  (not in the quoted words)", "not bold yellow")
        console.print(statement)
        for found in proposal["evidence"]:
            role = found["role"].removeprefix("ROLE_").lower()
            quote = plain(f"#{found['index']} {role}: {found['quote']}")
            console.print(Padding.indent(quote, 2))
        console.print()
    console.print(f"Proposed: {len(result['proposals'])}")
    for stage in ("dropped", "withheld"):
        counts = [f"{n} {reason}" for reason, n in result.get(stage, {}).items() if n]
        console.print(f"{stage.capitalize()}: {', '.join(counts) or 0}")
