import base64
import io
import random

import pypdf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from pleat.formats.openai import message_from_openai
from pleat.models import media
from pleat.models.media import MEDIA_TOKENS, PAGE_TOKENS, media_tokens
from pleat.models.tokens import tokenizer_for
from tests.providers.chats import image


def tokens_of(part):
    message = message_from_openai({"role": "user", "content": [part]})
    return tokenizer_for("").message_size(message).opaque


def pdf(pages, padding=0):
    writer = pypdf.PdfWriter()
    for _ in range(pages):
        writer.add_blank_page(600, 800)
    writer.add_attachment("padding", b"x" * padding)
    writer.write(file := io.BytesIO())
    return file.getvalue()


def encoded(data):
    return base64.b64encode(data).decode()


@pytest.mark.parametrize("form", ["PNG", "JPEG", "GIF", "WEBP"])
@pytest.mark.parametrize(
    ("size", "tokens"),
    [((16, 16), 260), ((513, 513), 765), ((1500, 1000), 2000), ((3000, 2000), 4800)],
)
def test_an_image_costs_by_its_size(form, size, tokens):
    assert tokens_of(image(*size, form)) == tokens


@pytest.mark.parametrize("form", ["PNG", "JPEG", "WEBP"])
def test_a_photo_that_is_far_longer_than_its_header_is_measured(form):
    noise = Image.frombytes("RGB", (1500, 1000), random.Random(0).randbytes(4_500_000))
    noise.save(file := io.BytesIO(), form, method=0)
    assert file.tell() > 500_000
    assert media_tokens(encoded(file.getvalue())) == 2000


@pytest.mark.parametrize(
    "part",
    [
        lambda data: {"type": "file", "file": {"file_data": f"data:application/pdf;base64,{data}"}},
        lambda data: {"type": "input_file", "file_data": data},
        lambda data: {"type": "document", "source": {"type": "base64", "data": data}},
    ],
)
def test_a_pdf_costs_by_its_pages_and_not_its_bytes(part):
    assert tokens_of(part(encoded(pdf(40)))) == 40 * PAGE_TOKENS
    assert tokens_of(part(encoded(pdf(1, padding=3_000_000)))) == PAGE_TOKENS


def test_a_pdf_that_is_damaged_or_too_much_work_costs_by_its_bytes(monkeypatch):
    assert media_tokens(encoded(pdf(1, padding=490_000)[:-200])) == 10 * PAGE_TOKENS
    monkeypatch.setattr(media, "_MOST_READS", 100)
    assert media_tokens(encoded(pdf(40))) == PAGE_TOKENS


@pytest.mark.parametrize("kind", ["text/plain", "text/csv", "application/json"])
def test_a_text_file_costs_by_its_length(kind):
    data = f"data:{kind};base64,{encoded(b'word ' * 30_000)}"
    assert 30_000 <= tokens_of({"type": "file", "file": {"file_data": data}}) <= 60_000


_FILES = [
    pdf(2),
    *(
        base64.b64decode(image(9, 9, f)["image_url"]["url"].split(",")[1])
        for f in ("PNG", "JPEG", "GIF", "WEBP")
    ),
]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.sampled_from(_FILES), st.integers(0, 900), st.binary(max_size=8))
def test_a_damaged_file_still_has_a_cost(data, at, noise):
    at %= len(data)
    assert 0 < media_tokens(encoded(data[:at] + noise + data[at + len(noise) :])) < 2**31


@pytest.mark.parametrize("data", ["", "https://example.invalid/a.png", "data:image/png;base64,é"])
def test_what_has_no_header_has_the_usual_cost(data):
    assert media_tokens(data) == MEDIA_TOKENS
