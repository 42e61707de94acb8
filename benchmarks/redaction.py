"""False alarms and speed of secret redaction.

    python -m benchmarks redaction [CHATS.jsonl ...]

Each line of a file is an object with OpenAI-format `messages`. Python's own source stands in for
a coding agent's tool results. It holds a few example passwords, as chats about code do.
"""

import argparse
import json
import random
import sysconfig
import time
from pathlib import Path

from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.openai import add_messages
from pleat.formats.text import text_of
from pleat.text.secrets import Redactor, secrets_in

Chat = list[tuple[chat.Message, str]]
CUES = ["password", "pw=", "pin ", "seed phrase", "token: ", "4111 ", "a1b2c3", *" ,|\n\\\"'"]


def chats_in(path: Path) -> list[Chat]:
    chats = []
    for line in filter(bytes.strip, path.read_bytes().split(b"\n")):
        conversation = chat.Conversation()
        add_messages(conversation, json.loads(line)["messages"])
        chats.append(
            [
                (message, "\n".join([text_of(message), *(c.arguments for c in message.tool_calls)]))
                for message in conversation.messages
            ]
        )
    return chats


def count_changed(chats: list[Chat]) -> int:
    changed = 0
    for messages in chats:
        redactor = Redactor()
        changed += sum(redactor.read(message, text) is not text for message, text in messages)
    return changed


def report(name: str, chats: list[Chat], *, listed: bool = True) -> None:
    """Time the first pass, in which RE2 builds its states, and a second."""
    texts = [text for messages in chats for _, text in messages]
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    speeds = []
    for _ in range(2):
        start = time.process_time()
        changed = count_changed(chats)
        speeds.append(megabytes / (time.process_time() - start))
    found = sorted({secret[:30] for text in texts if listed for secret in secrets_in(text)})
    print(
        f"{name:<20}{len(texts):>6} messages {megabytes:>4.1f} MB {speeds[0]:>6.1f} MB/s cold "
        f"{speeds[1]:>6.1f} warm {changed:>3} changed  {found or ''}"
    )


def as_results(*texts: str) -> list[Chat]:
    return [[(chat.Message(role=chat.ROLE_TOOL), text)] for text in texts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    for path in parser.parse_args().files:
        report(path.name, chats_in(path))
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    report("Python source", as_results(*(source.read_text() for source in sources)))
    hard = {
        "One long password": "password: " + "password" * 20_000 + "1",
        "A list of passwords": "".join(f"pw=p{n}x\n" for n in range(20_000)),
        "Nothing but cues": "".join(random.Random(0).choices(CUES, k=50_000)),
    }
    for name, text in hard.items():
        report(name, as_results(text), listed=False)
