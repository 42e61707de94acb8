import pytest

from pleat.formats.openai import message_from_openai
from pleat.models.tokens import MEDIA_TOKENS, PLAIN, script_of, tokenizer_for

TOKENIZER = tokenizer_for("openai/any")


def test_openai_models_get_their_own_tokenizer():
    assert tokenizer_for("openai/gpt-4o").name == "o200k_base"
    assert TOKENIZER.name == "cl100k_base"


def test_a_special_token_is_plain_text():
    assert TOKENIZER.count("<|endoftext|>") > 3


@pytest.mark.parametrize(("character", "least"), [(" ", 7000), ("a", 120_000), ("中", 900_000)])
def test_a_run_of_a_million_characters_is_counted(character, least):
    assert least < TOKENIZER.count(character * 1_000_000) < least * 1.2


def test_a_count_that_stops_early_estimates_the_rest():
    text = "one two three " * 50_000
    assert TOKENIZER.count(text, enough=1000) == pytest.approx(TOKENIZER.count(text), rel=0.01)


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "Qk7" * 140_000}},
        {"type": "image_url", "image_url": {"url": "https://example.invalid/a.png"}},
        {"type": "file", "file": {"file_data": "Qk7" * 140_000}},
    ],
)
def test_media_has_one_cost_whatever_its_bytes(part):
    size = TOKENIZER.message_size(message_from_openai({"role": "user", "content": [part]}))
    assert MEDIA_TOKENS <= size.tokens + size.opaque < MEDIA_TOKENS + 30


def test_reasoning_is_counted_and_its_signature_is_not():
    block = {"thinking": "one two " * 100, "signature": "Qk7" * 1000}
    message = {"role": "assistant", "content": "yes", "thinking_blocks": [block]}
    assert 200 < TOKENIZER.message_size(message_from_openai(message)).opaque < 230


@pytest.mark.parametrize(
    ("text", "script"),
    [
        ("plain “quoted” text — with a dash 🙂", PLAIN),
        ("one café " + "and much more text " * 30, PLAIN),
        ("我想订一张去北京的票", "CJK"),
        ("東京へ行きたいです", "KANA"),
        ("मुझे टिकट चाहिए", "DEVANAGARI"),
        ("Tôi muốn đặt vé", "LATIN"),
    ],
)
def test_a_text_is_filed_under_its_script(text, script):
    assert script_of(text) == script
