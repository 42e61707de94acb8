"""A peer's way to shorten a chat, from dicts to dicts. It runs in the peer's environment."""

import json
import os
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

    def trim(messages: Messages, budget: int, **options: Any) -> Messages:
        converted = utils.convert_to_messages(messages)
        kept = utils.trim_messages(converted, max_tokens=budget, include_system=True, **options)
        return utils.convert_to_openai_messages(kept)

    # Its guide gives these options for a valid chat. It is fastest without them.
    valid = {"start_on": "human", "end_on": ("human", "tool")}
    guess = partial(trim, token_counter=utils.count_tokens_approximately)
    return {
        "fastest": guess,
        "guess": partial(guess, **valid),
        "tokenizer": partial(trim, token_counter=tokens, **valid),
    }


def litellm() -> Methods:
    from litellm.utils import trim_messages

    return {"trim": lambda messages, budget: trim_messages(messages, "gpt-4", max_tokens=budget)}


def headroom() -> Methods:
    # It stores what it cuts, by default in the user's home.
    os.environ["HEADROOM_WORKSPACE_DIR"] = f"{sys.prefix}/workspace"
    from headroom import compress

    def shrink(messages: Messages, budget: int) -> Messages:
        """Compress with the prose model off. The result may still be over the budget."""
        return compress(messages, "gpt-4", budget, kompress_model="disabled").messages

    return {"compress": shrink}


def main() -> None:
    results, sys.stdout = sys.stdout, sys.stderr  # A peer may print.
    methods = {"langchain": langchain, "litellm": litellm, "headroom": headroom}[sys.argv[1]]()
    for line in sys.stdin:
        method, messages, budget = json.loads(line)
        clock, cpu = time.perf_counter(), time.process_time()
        kept = methods[method](messages, budget)
        ms, cpu_ms = (time.perf_counter() - clock) * 1000, (time.process_time() - cpu) * 1000
        print(json.dumps({"messages": kept, "ms": ms, "cpu_ms": cpu_ms}), file=results, flush=True)


if __name__ == "__main__":
    main()
