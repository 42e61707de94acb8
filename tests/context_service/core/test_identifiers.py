import json

import pytest

from context_service.core.identifiers import identifiers, readable


def sure(text):
    return [value for value, certain in identifiers(readable(text)).items() if certain]


@pytest.mark.parametrize(
    "value",
    [
        "ORD-20931",
        "QXZRTB",
        "ana_lima_4821",
        "550e8400-e29b-41d4-a716-446655440000",
        "9fceb02",
        "2031-04-09",
        "884213",
        "#4512",
        "3.12.1",
        "ana@example.org",
        "/etc/nginx/nginx.conf",
        "src/app/main.rs",
        "../lib/résumé.pdf",
        "~/notes",
        "app/(shop)/[id]/page.tsx",
        "Makefile.toml",
        r"C:\Users\dev\new.txt",
        "https://example.org/a/b?c=1&d=%20#e",
        "https://example.org/wiki/Mercury_(planet)",
        "s3://bucket/key",
    ],
)
@pytest.mark.parametrize(
    "sentence", ["See {}.", "({}), then", '"{}"', "订单{}，已发货", "`{}`", "[{}]"]
)
def test_a_value_is_found_whole_whatever_surrounds_it(value, sentence):
    if "\\" in value and "订" in sentence:
        sentence = "订单 {} 已发货"
    assert sure(sentence.format(value)) == [value]


def test_prose_has_no_identifiers():
    assert sure("We met on the 21st at 10am, e.g. for a 3-day trip and/or 12 dinners. OK?") == []


def test_json_escapes_join_no_words_and_break_no_paths():
    text = json.dumps({"files": "a/one.py\nb/two.py", "win": r"C:\temp\new.txt"})
    assert sure(text) == ["a/one.py", "b/two.py", r"C:\temp\new.txt"]


def test_a_quoted_path_may_hold_spaces():
    assert "/srv/My Files/plan 2.pdf" in sure('{"path": "/srv/My Files/plan 2.pdf"}')


def test_a_line_number_is_no_part_of_a_path():
    assert sure("pkg/io/file.go:120:7: undefined") == ["pkg/io/file.go"]


def test_a_blob_is_too_long_to_be_an_identifier():
    assert sure("a1" * 5000) == []


def test_an_escaped_letter_is_no_identifier():
    text = r'{"town": "Valen\u00e7a \ud83d\ude00", "file": "caf\u00e9/menu.txt"}'
    assert list(identifiers(readable(text))) == ["café/menu.txt"]
