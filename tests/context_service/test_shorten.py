import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_service.shorten import SMALLEST, UNCUT, keep_ends, shorten
from pleat.formats.openai import message_from_openai, message_to_openai
from tests.support.chats import result, words

NOTICE = re.compile(r"\n\[\.\.\. (\d+) characters cut \.\.\.\]\n")


def shortened(content, cap):
    return message_to_openai(shorten(message_from_openai(result("c", content)), cap))["content"]


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(min_size=1, max_size=20), st.integers(600, 3000), st.integers(SMALLEST, 520))
def test_a_cut_keeps_both_ends_and_counts_what_is_between(piece, repeats, cap):
    text = piece * repeats + "x" * 100
    head, count, tail = NOTICE.split(keep_ends(text, cap))
    assert text.startswith(head)
    assert text.endswith(tail)
    assert min(len(head), len(tail)) >= 200
    assert len(head) + int(count) + len(tail) == len(text)


@pytest.mark.parametrize("character", ["e\u0301", "👩\u200d👩\u200d👧", "👍🏽", "कि"])
@pytest.mark.parametrize("cap", range(SMALLEST, SMALLEST + 10, 2))
def test_a_cut_falls_between_characters(character, cap):
    head, _, tail = NOTICE.split(keep_ends(character * 2000, cap))
    assert head.replace(character, "") == tail.replace(character, "") == ""


def test_json_loses_its_white_space_and_nothing_else():
    text = '{\n  "a b": [1.10, 1e400, 123456789012345678901234567890],\n  "a b": "\\u00e9  x"\n}'
    assert shortened(text, UNCUT) == (
        '{"a b":[1.10,1e400,123456789012345678901234567890],"a b":"\\u00e9  x"}'
    )


@pytest.mark.parametrize("text", ["[INFO]   started", '{"a":  1} and more', "[" * 5000, "a:\n  b"])
def test_text_that_only_looks_like_json_keeps_its_white_space(text):
    message = message_from_openai(result("c", text))
    assert shorten(message, UNCUT) is message


def test_json_is_not_cut_when_its_white_space_is_enough():
    value = [{"n": n} for n in range(50)]
    assert json.loads(shortened(json.dumps(value, indent=8), SMALLEST)) == value


def test_many_small_parts_are_cut_as_one_text_and_images_stay():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 9000}}
    texts = [{"type": "text", "text": words(30, n)} for n in range(100)]
    parts = shortened([*texts[:50], image, *texts[50:]], SMALLEST)
    assert (parts[0], parts[-1]) == (texts[0], texts[-1])
    assert image in parts
    assert sum(len(part.get("text", "")) for part in parts) < SMALLEST + 50
