"""How well a model checks proposals, beside word overlap and matching names.

    python -m benchmarks check
    python -m benchmarks check --model openai/gpt-6-luna

Each case goes through `Propose`. A scripted model extracts the case's claim, and the measured one
checks it. The cases in benchmarks/data were written and labelled by a model. `claims.jsonl` has a
message and a claim that is true or false of the user. `pairs.jsonl` has a message, a claim and a
stored fact that the claim adds to, replaces, repeats or ends. The comparison is Pleat with
`distill.check` off, where a claim is grounded by its words and replaces a fact of the same name.
"""

import asyncio
import json
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks import utility_model
from benchmarks.results import table
from pleat.client import Client
from pleat.distill.v1 import distill_pb2 as pb
from pleat_app import embedded
from pleat_app.settings import Settings
from tests.support.chats import assistant, user
from tests.support.model_server import ModelServer

Case = dict[str, Any]
RELATIONS = ("adds", "replaces", "repeats", "ends")
_DATA = Path(__file__).with_name("data")


async def propose(client: Client, case: Case) -> pb.ProposeResponse:
    if known := case.get("known"):
        await client.add_facts([{"name": known[0], "value": known[1]}])
    chat = [*([assistant(case["asked"])] if "asked" in case else []), user(case["said"])]
    name, value = case["claim"]
    # The scripted model answers with what it finds in the instructions.
    answer = json.dumps([{"name": name, "value": value, "turns": [len(chat) - 1]}])
    return await client.propose(chat, model="scripted", instructions=f"<<{answer}>>")


def outcome(case: Case, response: pb.ProposeResponse) -> str:
    proposal = response.proposals[0] if response.proposals else None
    if "true" in case:
        return "grounded" if proposal and proposal.grounded else "not grounded"
    if not proposal:
        return "repeats"
    return "ends" if proposal.retracts else "replaces" if proposal.replaces else "adds"


async def score(client: Client, cases: list[Case], verbose: bool) -> Counter[tuple[object, str]]:
    """Count outcomes by label. The cases run at once, so like questions follow each other."""
    scores: Counter[tuple[object, str]] = Counter()

    async def run(number: int, case: Case) -> None:
        response = await propose(client.using(user=str(number)), case)
        scores[case.get("true", case.get("relation")), outcome(case, response)] += 1
        scores["unchecked", ""] += any(not each.check for each in response.proposals)
        scores["tokens", ""] += response.check_cost.usage.input_tokens
        if verbose:
            print(outcome(case, response), case)

    await asyncio.gather(*(run(number, case) for number, case in enumerate(cases)))
    return scores


async def main() -> None:
    parser = utility_model.parser(__doc__)
    parser.add_argument("--only", choices=("claims", "pairs"))
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else ["claims", "pairs"]:
        lines = (_DATA / f"{name}.jsonl").read_text().splitlines()
        cases = utility_model.half([json.loads(line) for line in lines], arguments)
        with ModelServer() as server, tempfile.TemporaryDirectory() as folder:
            server.model(default=lambda call: call.text.split("<<")[1].split(">>")[0])
            off = {
                "database_url": f"sqlite:///{folder}/pleat.db",
                "distill": {"check": False},
                "models": {"scripted": server.settings()},
            }
            async with embedded(Settings.model_validate(off)) as client:
                without = await score(client, cases, verbose=False)
            async with utility_model.pleat(arguments, scripted=server.settings()) as client:
                checked = await score(client, cases, arguments.verbose)
        labels = Counter(case.get("true", case.get("relation")) for case in cases)
        outcomes = ["grounded"] if name == "claims" else RELATIONS
        rows = (
            [
                f"{label} ({count})",
                *(f"{checked[label, o]} / {without[label, o]}" for o in outcomes),
            ]
            for label, count in labels.items()
        )
        print(table([f"{name.title()}: with the check / without", *outcomes], rows))
        print(f"{checked['unchecked', '']} checks failed.", end=" ")
        print(f"A case took {checked['tokens', ''] // len(cases)} input tokens.\n")
