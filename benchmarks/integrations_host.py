"""Runs in a host's environment for `integrations.py`, and prints each call's milliseconds."""

import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

# It takes the messages and whether to fit them, and returns the call to time.
Prepare = Callable[[list[Any], bool], Awaitable[object]]


def litellm_router(url: str, window: int) -> Prepare:
    import litellm

    from pleat.integrations.litellm import callback

    params = {"model": "hosted_vllm/short", "api_base": url}
    model = {
        "model_name": "m",
        "litellm_params": params,
        "model_info": {"max_input_tokens": window},
    }
    router = litellm.Router([model])

    async def call(messages: list[Any], fitted: bool) -> None:
        litellm.callbacks = [callback] if fitted else []
        usage = {"include_usage": True}
        async for _ in await router.acompletion("m", messages, stream=True, stream_options=usage):
            pass

    return call


def langchain_agent(url: str, window: int) -> Prepare:
    from langchain.agents import create_agent
    from langchain_core.messages import convert_to_messages
    from langchain_openai import ChatOpenAI

    from pleat.integrations.langchain import PleatMiddleware

    model = ChatOpenAI(model="short", base_url=url, api_key="-", streaming=True, stream_usage=True)
    agents = create_agent(model), create_agent(model, middleware=[PleatMiddleware(window=window)])
    # An agent already holds its messages as objects, so converting them is not timed.
    return lambda messages, fitted: agents[fitted].ainvoke(
        {"messages": convert_to_messages(messages)}
    )


async def measure(host: str, address: str, cases: dict[str, Any]) -> dict[str, object]:
    build = {"litellm": litellm_router, "langchain": langchain_agent}[host]
    results: dict[str, object] = {}
    for name, case in cases.items():
        prepare = build(f"http://{address}/v1", case["window"])
        times: tuple[list[float], list[float]] = ([], [])
        for length in case["lengths"]:
            for fitted in (False, True):
                call = prepare(case["chat"][:length], fitted)
                start = time.perf_counter()
                await call
                times[fitted].append((time.perf_counter() - start) * 1000)
                await asyncio.sleep(0.03)  # LiteLLM's logging ends after the call has returned.
        results[name] = times
    return results


if __name__ == "__main__":
    host, address, path = sys.argv[1:]
    print(json.dumps(asyncio.run(measure(host, address, json.loads(Path(path).read_text())))))
