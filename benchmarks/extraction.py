"""Recall and unsupported proposals of `Propose`, with any model.

    python -m benchmarks extraction --dialogues 10
    python -m benchmarks extraction --model openai/gpt-6-luna

Each line of data/personas.jsonl has a dialogue's `messages` and the user's `facts`. Even lines are
for tuning the prompt, and odd lines for the figures that are reported.

Matches are judged by words, not by a model or a person. A text's words are the first four letters
of each word that is not a common one. A fact counts only if it was said: half of its words are
in one message of the user. It is recalled if one proposal has half of those said words. A proposal
is unsupported if no message of the user has half of its value's words. So a fair paraphrase
counts against Pleat, and a wrong statement in the user's own words does not.
"""

import re
import time
from collections import Counter
from typing import Any

from benchmarks import utility_model
from benchmarks.chats import dataset
from benchmarks.results import table
from pleat.client import Client
from pleat.distill.v1 import distill_pb2 as pb
from pleat.errors import PleatError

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
        response = await client.propose(dialogue["messages"], model="measured")
    except PleatError as error:
        print(error.reason, error.message)
        return score + Counter(failed=1)
    score["withheld"] = sum(count for _, count in response.withheld.ListFields())
    score["dropped"] = sum(count for _, count in response.dropped.ListFields())
    confirmed = [each for each in response.proposals if each.check == pb.CHECK_CONFIRMED]
    for kind, proposals in ("All", response.proposals), ("Confirmed", confirmed):
        proposed = [words(f"{p.name} {p.value}".replace("_", " ")) for p in proposals]
        score[kind] = len(proposals)
        score[f"{kind} recalled"] = sum(any(has_half(p, fact) for p in proposed) for fact in facts)
        score[f"{kind} unsupported"] = sum(
            not any(has_half(message, words(p.value)) for message in said) for p in proposals
        )
    if verbose:
        print(dialogue["id"], dict(score))
        for proposal in response.proposals:
            print(f"  {pb.Check.Name(proposal.check):<18}{proposal.name}: {proposal.value}")
    return score


def report(score: Counter[str]) -> None:
    def share(part: int, whole: int) -> str:
        return f"{part} of {whole} ({part / max(1, whole):.0%})"

    rows = (
        [
            kind,
            share(score[f"{kind} recalled"], score["facts"]),
            share(score[f"{kind} unsupported"], score[kind]),
        ]
        for kind in ("All", "Confirmed")
    )
    print(table(["Proposals", "Stated facts that were proposed", "Unsupported"], rows))
    print(f"{score['dialogues']} dialogues, of which {score['failed']} failed.", end=" ")
    print(f"Never shown: {score['dropped']} dropped, {score['withheld']} withheld.")


async def main() -> None:
    parser = utility_model.parser(__doc__)
    parser.add_argument("--skip", type=int, default=0, help="start after this many dialogues")
    parser.add_argument("--dialogues", type=int, help="at most this many")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stop after this long")
    arguments = parser.parse_args()
    dialogues = utility_model.half(dataset("data/personas.jsonl"), arguments)[arguments.skip :]
    score: Counter[str] = Counter()
    deadline = time.monotonic() + arguments.minutes * 60
    async with utility_model.pleat(arguments) as client:
        for dialogue in dialogues[: arguments.dialogues]:
            if time.monotonic() < deadline:
                user = client.using(user=dialogue["id"])
                score.update(await judge(user, dialogue, arguments.verbose))
    report(score)
