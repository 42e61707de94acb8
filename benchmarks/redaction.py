"""False alarms and speed of secret redaction, on conversations that hold no secrets.

    python -m benchmarks.redaction CHATS.jsonl [MORE.jsonl ...]

Each line of a file is an object with OpenAI-format `messages`. Python's own source stands in for
a coding agent's tool results. It does hold a few example passwords.
"""

import argparse
import json
import sysconfig
import time
from pathlib import Path

from pleat.text.secrets import secrets_in


def texts_of(path: Path) -> list[str]:
    texts = []
    for line in filter(bytes.strip, path.read_bytes().split(b"\n")):
        for message in json.loads(line)["messages"]:
            texts.append(message.get("content") or "")
            texts += [call["function"]["arguments"] for call in message.get("tool_calls") or ()]
    return [text for text in texts if text]


def report(name: str, texts: list[str]) -> None:
    start = time.process_time()
    alarms = [found for text in texts if (found := secrets_in(text))]
    seconds = time.process_time() - start
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    print(
        f"{name:<18}{len(texts):>6} texts {megabytes:>5.1f} MB {megabytes / seconds:>5.0f} MB/s "
        f"{len(alarms):>3} changed  {sorted({secret for found in alarms for secret in found})}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    for path in parser.parse_args().files:
        report(path.name, texts_of(path))
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    report("Python source", [source.read_text() for source in sources])


if __name__ == "__main__":
    main()
