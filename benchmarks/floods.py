"""What oversized requests to the gateway cost in memory, and how long other streams wait."""

import asyncio
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import aiohttp
import uvloop
from msgspec.json import encode

from benchmarks import processes
from benchmarks.callers import COMPLETIONS, over_http
from benchmarks.load import longest_gap
from benchmarks.results import figure, table

_PART = {"type": "text", "text": "a"}
_IMAGE_BYTES = 41_000_000
# How many requests each flood has, and the messages of each.
FLOODS = {
    "Nothing": (0, list),
    "A million parts in one message": (1, lambda: [_user([_PART] * 1_000_000)]),
    "A million parts in 100 messages": (1, lambda: [_user([_PART] * 10_000)] * 100),
    "Eight requests of 41 MB": (8, lambda: [_user([_image()])]),
}


def _user(parts: list[dict]) -> dict:
    return {"role": "user", "content": parts}


def _image() -> dict:
    url = "data:image/png;base64," + "A" * _IMAGE_BYTES
    return {"type": "image_url", "image_url": {"url": url}}


def send(address: str, flood: str) -> str:
    """Run in a process of its own, so that the gaps are the gateway's and not this caller's."""
    count, messages = FLOODS[flood]
    body = encode({"model": "paced", "messages": messages(), "pleat": {"compact": False}})

    async def post() -> int:
        data = aiohttp.BytesPayload(body)
        async with aiohttp.request("POST", f"http://{address}{COMPLETIONS}", data=data) as response:
            return response.status

    async def post_all() -> list[int]:
        return await asyncio.gather(*(post() for _ in range(count)))

    statuses = Counter(uvloop.run(post_all()))
    return ", ".join(f"{times} × {status}" for status, times in sorted(statuses.items()))


async def peak_memory(process: processes.Process, during: asyncio.Future) -> float:
    peak = 0.0
    while not during.done():
        peak = max(peak, process.memory())
        await asyncio.sleep(0.05)
    return peak


async def main() -> None:
    lines = []
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        async with processes.upstream() as upstream:
            for flood in FLOODS:
                async with (
                    processes.services(upstream, with_gateway=True) as pleat,
                    over_http(pleat) as caller,
                ):
                    sending = asyncio.wrap_future(pool.submit(send, pleat.address, flood))
                    measuring = longest_gap(caller, sending), peak_memory(pleat, sending)
                    figures = map(figure, await asyncio.gather(*measuring))
                    lines.append([flood, sending.result(), *figures])
    print(table(["Beside ten streams", "Statuses", "Their longest gap, ms", "Peak MB"], lines))
