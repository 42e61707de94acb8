import pytest

from pleat.formats.openai import message_from_openai
from pleat.models.tokens import MEDIA_TOKENS, PLAIN, script_of, tokenizer_for

TOKENIZER = tokenizer_for("openai/any")


def test_openai_models_get_their_own_tokenizer():
    newer = (
        "gpt-4o",
        "gpt-4.1",
        "openai/gpt-6-sol",
        "o3",
        "ft:gpt-5:shop::1",
        "openai.gpt-oss-20b",
    )
    assert {tokenizer_for(name).name for name in newer} == {"o200k_base"}
    older = ("gpt-4", "gpt-4-turbo", "gpt-35-turbo", "llama3", "claude-sonnet-5")
    assert {tokenizer_for(name).name for name in older} == {"cl100k_base"}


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
def test_media_of_unknown_size_has_one_cost_whatever_its_bytes(part):
    size = TOKENIZER.message_size(message_from_openai({"role": "user", "content": [part]}))
    assert MEDIA_TOKENS <= size.tokens + size.opaque < MEDIA_TOKENS + 30


def size_of(**message):
    return TOKENIZER.message_size(message_from_openai({"role": "assistant", **message}))


def test_visible_reasoning_is_counted_once_however_many_fields_hold_it():
    text = "one two " * 100
    block = {"type": "thinking", "thinking": text, "signature": "Qk7" * 100}
    size = size_of(content="yes", thinking_blocks=[block], reasoning_content=text)
    assert size == size_of(content="yes")._replace(opaque=TOKENIZER.count(text))


SEALED = "Qk7x" * 2500
SIGNED_CALL = {
    "id": f"c1__thought__{SEALED}",
    "function": {"name": "f", "arguments": "{}"},
    "provider_specific_fields": {"thought_signature": SEALED},
}


@pytest.mark.parametrize(
    "message",
    [
        {"thinking_blocks": [{"type": "thinking", "thinking": "", "signature": SEALED}]},
        {"thinking_blocks": [{"type": "redacted_thinking", "data": SEALED}]},
        {"content": [{"type": "thinking", "thinking": "A summary.", "signature": SEALED}]},
        {"reasoning_items": [{"type": "reasoning", "encrypted_content": SEALED, "summary": []}]},
        {"tool_calls": [SIGNED_CALL], "provider_specific_fields": {"thought_signatures": [SEALED]}},
    ],
)
def test_hidden_reasoning_is_guessed_from_its_signature_and_kept_apart(message):
    size = size_of(**message)
    assert (size.opaque, size.tokens < 20) == (2000, True)


@pytest.mark.parametrize("kind", ["input_text", "output_text"])
def test_text_is_text_under_any_name(kind):
    text = "मुझे टिकट चाहिए"
    assert size_of(content=[{"type": kind, "text": text}]) == size_of(content=text)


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
