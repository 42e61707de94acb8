"""What the direct wires share: one POST whose reply is read as it arrives."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Protocol

import aiohttp
from yarl import URL

from pleat.models.endpoint import Endpoint
from pleat.models.providers.chunks import Broken, Chunk, Declined

CONNECT_SECONDS = 10
MAX_ERROR_BYTES = 1 << 20
_LINGER_SECONDS = 0.1


class Reader(Protocol):
    done: bool

    def feed(self, data: bytes) -> Iterator[Chunk]: ...


def open_session() -> aiohttp.ClientSession:
    """No cap on connections, and no cookies, which would pass from one tenant to the next."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
        # A server that compresses a stream holds its tokens back.
        headers={"Content-Type": "application/json", "Accept-Encoding": "identity"},
    )


async def post(
    session: aiohttp.ClientSession, endpoint: Endpoint, url: URL, body: bytes, reader: Reader
) -> AsyncGenerator[list[Chunk], None]:
    try:
        async with session.post(
            url,
            data=aiohttp.BytesPayload(body, content_type="application/json"),
            headers=endpoint.headers,
            proxy=endpoint.proxy,
            allow_redirects=False,
        ) as response:
            content = response.content
            if response.status != 200:
                raise await declined(response.status, response.headers, content.iter_any())
            while not reader.done:
                data = await content.readany()
                chunks: list[Chunk] = []
                try:
                    chunks.extend(reader.feed(data))
                except (Declined, Broken):
                    yield chunks  # What came before the fault.
                    raise
                yield chunks
                if not data:
                    return
            if not content.is_eof():  # Only a reply that has ended leaves its connection for reuse.
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LINGER_SECONDS):
                        await content.wait_eof()
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        raise Broken(f"cannot be reached ({type(error).__name__})") from None
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
        raise Broken(f"broke the connection ({type(error).__name__})") from None


async def declined(status: int, headers: Mapping[str, str], body: AsyncIterator[bytes]) -> Declined:
    text = (await read_body(body, MAX_ERROR_BYTES)).decode(errors="replace")
    return Declined(status, text, _retry_after(headers))


async def read_body(pieces: AsyncIterator[bytes], limit: int) -> bytearray:
    body = bytearray()
    async for piece in pieces:
        body += piece
        if len(body) > limit:
            break
    return body


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return float(value)
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
