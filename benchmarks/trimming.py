"""A peer's `trim_messages`, from dicts to dicts. It runs in the peer's environment."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

Messages = list[dict[str, Any]]
Methods = dict[str, Callable[[Messages, int], Messages]]


def langchain() -> Methods:
    import tiktoken
    from langchain_core.messages import BaseMessage, utils

    encode = tiktoken.get_encoding("cl100k_base").encode_ordinary

    def tokens(message: BaseMessage) -> int:
        calls = getattr(message, "tool_calls", ())
        texts = [message.content, *(call["name"] + json.dumps(call["args"]) for call in calls)]
        return 4 + sum(len(encode(text)) for text in texts)

    def trim(counter: Callable[..., int], messages: Messages, budget: int) -> Messages:
        """With the options that its guide gives for a valid chat."""
        kept = utils.trim_messages(
            utils.convert_to_messages(messages),
            max_tokens=budget,
            token_counter=counter,
            strategy="last",
            include_system=True,
            start_on="human",
            end_on=("human", "tool"),
        )
        return utils.convert_to_openai_messages(kept)

    return {
        "guess": partial(trim, utils.count_tokens_approximately),
        "tokenizer": partial(trim, tokens),
    }


def litellm() -> Methods:
    from litellm.utils import trim_messages

    return {"trim": lambda messages, budget: trim_messages(messages, "gpt-4", max_tokens=budget)}


def main() -> None:
    results, sys.stdout = sys.stdout, sys.stderr  # A peer may print.
    methods = {"langchain": langchain, "litellm": litellm}[sys.argv[1]]()
    for line in sys.stdin:
        method, messages, budget = json.loads(line)
        clock, cpu = time.perf_counter(), time.process_time()
        kept = methods[method](messages, budget)
        ms, cpu_ms = (time.perf_counter() - clock) * 1000, (time.process_time() - cpu) * 1000
        print(json.dumps({"messages": kept, "ms": ms, "cpu_ms": cpu_ms}), file=results, flush=True)


if __name__ == "__main__":
    main()
