"""Recall and unsupported proposals of `Propose`, with any model.

    python -m benchmarks.extraction personas.jsonl --model openai/gpt-4o-mini
    python -m benchmarks.extraction personas.jsonl --model ollama_chat/NAME --api-base URL

Each line of the file has a dialogue's `messages` and the user's `facts`. Even lines are for
tuning the prompt, and odd lines for the figures that are reported.

Matches are judged by words, not by a model or a person. A text's words are the first four letters
of each word that is not a common one. A fact counts only if it was said: half of its words are
in one message of the user. It is recalled if one proposal has half of those said words. A proposal
is unsupported if no message of the user has half of its value's words. So a fair paraphrase
counts against Pleat, and a wrong statement in the user's own words does not.
"""

import argparse
import asyncio
import json
import re
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from pleat.client import Client
from pleat.errors import PleatError
from pleat.server.logs import configure_logs
from pleat_app.settings import Settings
from pleat_cli.serve import make_server, open_services

COMMON = re.compile(
    r"\b(?:a|an|the|i|my|me|am|is|are|was|be|have|has|do|to|of|in|on|at|for|and|or|with|as|it|that"
    r"|user|likes?|loves?|enjoys?|really|very|favorite|m|s|ve|t)\b"
)


def words(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"\w+", COMMON.sub("", text.lower()))}


def has_half(text: set[str], wanted: set[str]) -> bool:
    return bool(wanted) and 2 * len(text & wanted) >= len(wanted)


async def judge(client: Client, dialogue: dict[str, Any], verbose: bool) -> Counter[str]:
    said = [words(m["content"]) for m in dialogue["messages"] if m["role"] == "user"]
    facts = [
        max((fact & message for message in said), key=len)
        for fact in map(words, dialogue["facts"])
        if any(has_half(message, fact) for message in said)
    ]
    score = Counter(dialogues=1, facts=len(facts))
    try:
        response = await client.propose(dialogue["messages"])
    except PleatError as error:
        print(error.reason, error.message)
        return score + Counter(failed=1)
    proposed = [words(f"{p.name} {p.value}".replace("_", " ")) for p in response.proposals]
    score["recalled"] = sum(any(has_half(p, fact) for p in proposed) for fact in facts)
    score["withheld"] = sum(count for _, count in response.withheld.ListFields())
    score["dropped"] = sum(count for _, count in response.dropped.ListFields())
    for proposal in response.proposals:
        kind = "grounded" if proposal.grounded else "ungrounded"
        supported = any(has_half(message, words(proposal.value)) for message in said)
        score[kind] += 1
        score[f"{kind} unsupported"] += not supported
        if verbose:
            print(f"  {kind:<11}{'' if supported else '!':<2}{proposal.name}: {proposal.value}")
    return score


def report(score: Counter[str]) -> None:
    def share(part: int, whole: int) -> str:
        return f"{part} of {whole} ({part / max(1, whole):.0%})"

    kinds = ("grounded", "ungrounded")
    unsupported = sum(score[f"{kind} unsupported"] for kind in kinds)
    print(f"dialogues        {score['dialogues']}, of which {score['failed']} failed")
    print(f"recall           {share(score['recalled'], score['facts'])}")
    print(f"unsupported      {share(unsupported, sum(score[kind] for kind in kinds))}")
    for kind in kinds:
        print(f"  of {kind:<12}{share(score[f'{kind} unsupported'], score[kind])}")
    print(f"never shown      {score['dropped']} dropped, {score['withheld']} withheld")


async def run(arguments: argparse.Namespace, folder: str) -> None:
    lines = [line for line in arguments.file.read_bytes().split(b"\n") if line.strip()]
    half = lines[arguments.half == "report" :: 2][: arguments.dialogues]
    options = ("model", "api_base", "api_key_env", "window")
    settings = Settings.model_validate(
        {
            "database_url": f"sqlite:///{folder}/pleat.db",
            "metrics_listen": "127.0.0.1:0",
            "distill": {"listen": "127.0.0.1:0"},
            "models": {"utility_model": {name: getattr(arguments, name) for name in options}},
        }
    )
    score: Counter[str] = Counter()
    deadline = time.monotonic() + arguments.minutes * 60
    async with (
        open_services(make_server(settings, ["distill"]), settings, ["distill"]) as addresses,
        Client(addresses["distill"], addresses["distill"], timeout=900) as client,
    ):
        for number, line in enumerate(half):
            if time.monotonic() < deadline:
                user = client.using(user=str(number))
                score.update(await judge(user, json.loads(line), arguments.verbose))
    report(score)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path)
    parser.add_argument("--model", required=True, help="a LiteLLM model string")
    parser.add_argument("--api-base")
    parser.add_argument("--api-key-env")
    parser.add_argument("--window", type=int)
    parser.add_argument("--half", choices=("tune", "report"), default="report")
    parser.add_argument("--dialogues", type=int, help="at most this many")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--verbose", action="store_true", help="print each proposal")
    configure_logs("warning")
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(run(parser.parse_args(), folder))


if __name__ == "__main__":
    main()
