"""Whether recall becomes right answers: a small local model is asked about a talk of 600 turns."""

import argparse
import json
import re
from contextlib import AsyncExitStack

from benchmarks import processes
from benchmarks.recall import Question, talk
from benchmarks.results import table
from demo.local_model import SIZES, local_model
from pleat.client import Client

_SYSTEM = {"role": "system", "content": "Answer from the conversation, in one short sentence."}
_ANSWER = 24


def is_right(question: Question, answer: str) -> bool:
    """Say whether a word of the answer starts with one of the expected words."""
    return any(re.search(rf"\b{re.escape(word)}", answer.lower()) for word in question.answers)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=("develop", "report"), default="report")
    parser.add_argument("--size", choices=SIZES, default="1.7B")
    parser.add_argument("--window", type=int, default=2048)
    parser.add_argument("--recall", choices=("on", "off"), nargs="+", default=["on", "off"])
    parser.add_argument("--no-summary", action="store_true", help="drop old turns, which is faster")
    arguments = parser.parse_args()
    chat, questions = talk(arguments.half)
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        local = stack.enter_context(local_model(arguments.size, arguments.window))
        model = {"model": f"ollama_chat/{local.name}", "api_base": local.url}
        settings = {"PLEAT_MODELS": json.dumps({"summary": model | {"window": arguments.window}})}
        services = await enter(
            processes.services(await enter(processes.upstream()), settings=settings)
        )
        client, lines = await enter(Client(services.address)), []
        for recall in arguments.recall:
            right = 0
            options = {"model": "summary", "conversation_id": recall, "recall": recall == "on"}
            options["compact"] = not arguments.no_summary
            for question in questions:
                reply = await client.reply(
                    question.after([_SYSTEM, *chat]),
                    max_output_tokens=_ANSWER,
                    params={"temperature": 0},
                    **options,
                )
                answer = reply.message["content"]
                right += is_right(question, answer)
                print(
                    f"{'+' if is_right(question, answer) else '-'} {question.text} {answer!r}",
                    flush=True,
                )
            lines.append([recall, f"{right} of {len(questions)}"])
    print(table(["Recall", "Right answers"], lines))
