"""Estimating the tokens of an image or a PDF from its header. Nothing is fetched or rendered.

The libraries are imported on first use, since most chats have no media.
"""

import base64
import io
import math

MEDIA_TOKENS = 1000  # For media whose size cannot be told, such as an image behind a URL.
PAGE_TOKENS = 3000  # Claude reads a page both as text and as an image.

_LEAST_IMAGE_TOKENS = 260  # What a thumbnail costs at OpenAI.
_MOST_IMAGE_TOKENS = 4800  # Providers scale a larger image down.
_PIXELS_A_TOKEN = 750
_IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_HEADER_CHARACTERS = 1 << 19  # A photo's metadata comes before its size.

_TEXT_TYPES = ("data:text/", "data:application/json")
_PDF_START, _WEBP_START = "JVBER", "UklGR"  # "%PDF" and "RIFF" in base64.
_MOST_READS = 200_000
_PDF_STREAM_BYTES = 1 << 18
_BYTES_A_PAGE = 50_000  # For a PDF whose pages cannot be counted.
_MOST_PAGES = 10_000


def media_tokens(data: str) -> int:
    """Return a safe estimate for a URL, a data URL or bare base64."""
    start = data.find(";base64,", 0, 200)
    start = start + len(";base64,") if start >= 0 else 0
    if data.startswith(_TEXT_TYPES):
        return len(data) // 4  # Three bytes a token, which errs high.
    if data.startswith(_PDF_START, start):
        pages = _pdf_pages(data[start:]) or math.ceil(len(data) * 3 / 4 / _BYTES_A_PAGE)
        return min(pages, _MOST_PAGES) * PAGE_TOKENS
    whole = data.startswith(_WEBP_START, start)  # Pillow opens no part of a WebP file.
    return _image_tokens(data[start : None if whole else start + _HEADER_CHARACTERS])


def _image_tokens(header: str) -> int:
    """Return the higher of the prices by area (Claude, Qwen) and by tiles (OpenAI)."""
    from PIL import Image

    try:
        width, height = Image.open(_Rationed(_decode(header)), formats=_IMAGE_FORMATS).size
    except Image.DecompressionBombError:
        return _MOST_IMAGE_TOKENS
    except (OSError, ValueError, EOFError):
        return MEDIA_TOKENS
    scale = min(1, 2048 / max(width, height), 768 / min(width, height))
    tiles = math.ceil(width * scale / 512) * math.ceil(height * scale / 512)
    tokens = max(math.ceil(width * height / _PIXELS_A_TOKEN), 85 + 170 * tiles)
    return min(max(tokens, _LEAST_IMAGE_TOKENS), _MOST_IMAGE_TOKENS)


def _pdf_pages(data: str) -> int:
    """Return the count that the page tree declares, or 0. No page is read."""
    import pypdf

    try:
        with pypdf.apply_configuration(zlib_maximum_output_length=_PDF_STREAM_BYTES):
            reader = pypdf.PdfReader(_Rationed(_decode(data)), strict=True)
            return max(0, int(reader.root_object["/Pages"]["/Count"]))  # type: ignore[index]
    except Exception:  # A damaged file can raise nearly anything in the parser.
        return 0


class _Rationed(io.BytesIO):
    """A file that ends after so many reads, which bounds the parser's work."""

    _reads = 0

    def read(self, size: int | None = -1) -> bytes:
        self._reads += 1
        if self._reads > _MOST_READS:
            raise EOFError
        return super().read(size)


def _decode(text: str) -> bytes:
    """Decode base64 that may have line breaks, or be cut short."""
    text = "".join(text.split())
    return base64.b64decode(text[: len(text) // 4 * 4])
