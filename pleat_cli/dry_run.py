"""What `pleat fit` and `pleat distill` share: their file, and a call for each chat in it."""

import argparse
from collections.abc import Awaitable, Callable

import uvloop

from pleat.client import Client
from pleat.errors import PleatError
from pleat.formats.json_fields import JsonObject
from pleat_app.process import configure_logs
from pleat_app.settings import Settings
from pleat_app.throwaway import throwaway
from pleat_cli.chat_file import Chat, read_chats
from pleat_cli.terminal import console, one_line, plain, print_json

Ask = Callable[[Client, Chat, argparse.Namespace], Awaitable[JsonObject]]
Show = Callable[[JsonObject, Chat, argparse.Namespace], None]


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", help="an OpenAI request body, a list of messages or JSON Lines; - for stdin"
    )
    parser.add_argument("--json", action="store_true", help="print one line of JSON for each chat")


def count(text: str) -> int:
    if not 0 < int(text) < 2**31:
        raise ValueError
    return int(text)


def dry_run(ask: Ask, show: Show, arguments: argparse.Namespace, settings: Settings) -> int:
    async def each_chat() -> None:
        chats = read_chats(arguments.file)
        async with throwaway(settings) as client:
            for number, (place, chat) in enumerate(chats.items()):
                try:  # A tenant for each chat, so that one does not affect the next.
                    result = await ask(client.using(tenant=str(number)), chat, arguments)
                except PleatError as error:
                    raise PleatError(error.reason, f"{place}: {error.message}") from None
                if arguments.json:
                    print_json(result)
                    continue
                if len(chats) > 1:
                    console.rule(plain(place))
                show(result, chat, arguments)

    configure_logs("error")
    try:
        uvloop.run(each_chat())
    except PleatError as error:  # It may quote the file or a model server.
        lines = map(one_line, error.message.split("\n"))
        raise PleatError(error.reason, "\n".join(lines)) from None
    return 0
