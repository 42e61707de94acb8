import json
import os
import random
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from context_service.core.shorten import SMALLEST, UNCUT, keep_ends, shorten, shorten_text
from pleat.formats.openai import message_from_openai, message_to_openai

NOTICE = re.compile(r"\n\[\.\.\. (\d+) characters cut \.\.\.\]\n")
ITEMS_CUT = re.compile(r"\[\.\.\. (\d+) items? cut")
NAMES = "Ada Bo Chen Dara Emeka Farid Gus Hana Ivo Jun Kofi Lena Mira Noor Otto Pia".split()  # noqa: SIM905
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def result(content):
    return message_from_openai({"role": "tool", "tool_call_id": "c", "content": content})


def shortened(content, cap, focus=""):
    return message_to_openai(shorten(result(content), cap, focus))["content"]


def orders(count=600):
    chance = random.Random(count)
    return [
        {
            "id": 1000 + n,
            "customer": " ".join(chance.sample(NAMES, chance.randint(2, 3))),
            "total": chance.randint(1000, 9999) / 100,
            "status": chance.choice(["shipped", "delivered"]),
        }
        for n in range(count)
    ]


def log(count=500):
    return [
        f"10:{n // 60:02}:{n % 60:02} INFO served /items/{n} in {n % 9} ms" for n in range(count)
    ]


def assert_is_a_cut_of(text, short):
    """The kept pieces and the counts in the notices add up to the text."""
    pieces, position = NOTICE.split(short), 0
    for kept, cut in zip(pieces[::2], [*pieces[1::2], 0], strict=True):
        assert text.startswith(kept, position)
        position += len(kept) + int(cut)
    assert position == len(text)


@seeded
@given(st.lists(st.text(max_size=90), min_size=1), st.integers(SMALLEST, 5000), st.randoms())
def test_text_keeps_both_ends_fills_the_cap_and_counts_each_cut(pieces, cap, chance):
    chance = random.Random(chance.random())
    words = [*pieces, "\n", "word ", "error 7. "]
    text = "<open>" + "".join(chance.choices(words, k=8000)) + "x" * 100
    short = shortened(text, cap, pieces[0])
    assert_is_a_cut_of(text, short)
    assert (short[:200], short[-200:]) == (text[:200], text[-200:])
    assert min(cap * 0.6, len(text)) <= len(short) <= cap + 120


@pytest.mark.parametrize("character", ["e\u0301", "👩\u200d👩\u200d👧", "👍🏽", "कि"])
@pytest.mark.parametrize("cap", [SMALLEST, SMALLEST + 2, SMALLEST + 4, 1001, 3000])
def test_a_cut_falls_between_characters(character, cap):
    text = character * 4000
    for short in keep_ends(text, cap), shorten_text(text, cap):
        assert not NOTICE.sub("|", short).replace(character, "").strip("|")


def test_a_result_within_its_cap_is_not_even_reformatted():
    message = result(json.dumps(orders(20), indent=4))
    assert shorten(message, 5000) is message


@pytest.mark.parametrize("text", ["a:\n    b" * 500, json.dumps(orders(2))], ids=["text", "small"])
def test_only_json_that_gains_by_it_is_reformatted(text):
    message = result(text)
    assert shorten(message, UNCUT) is message


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.text().map(lambda text: text * 90),
    lambda inner: (
        st.lists(inner)
        | st.lists(inner, max_size=3).map(lambda items: items * 40)
        | st.dictionaries(st.text(max_size=9), inner)
    ),
    max_leaves=12,
)


@seeded
@given(st.lists(json_values, min_size=1), st.integers(SMALLEST, 3000), st.sampled_from([None, 2]))
def test_json_stays_json_near_the_cap_and_says_that_it_changed(value, cap, indent):
    text = json.dumps(value, indent=indent)
    short = shortened(text, cap)
    json.loads(short)
    assert short == text or "[... " in short
    assert len(short) <= cap * 1.5


def test_json_that_only_loses_its_white_space_says_so_and_keeps_its_numbers():
    text = (
        '{"a b": [1.10, 1e400, 123456789012345678901234567890],' + " " * 900 + '"c": "\\u00e9  x"}'
    )
    assert shortened(text, SMALLEST) == shortened(text, UNCUT)
    assert shortened(text, UNCUT) == (
        '{"a b":[1.10,1e400,123456789012345678901234567890],"c":"\\u00e9  x",'
        '"...":"[... white space removed ...]"}'
    )


@pytest.mark.parametrize(
    ("change", "focus"),
    [
        ({}, "What happened to order 1317?"),
        ({"customer": "Zoë Quill"}, "what did zoe order"),
        ({"customer": "王小明"}, "王小明买了什么？"),
        ({"status": "failed"}, "Which one went wrong?"),
        ({"status": "zurückgehalten"}, ""),
        ({"total": -12.5}, ""),
        ({"total": 48000.25}, ""),
        ({"gift": True}, ""),
    ],
)
@pytest.mark.parametrize("cap", [700, 4000])
def test_the_row_that_was_asked_for_and_the_odd_row_out_survive(change, focus, cap):
    rows = orders()
    rows[317] |= change
    text = json.dumps({"page": 1, "data": {"orders": rows}, "next": None}, ensure_ascii=False)
    short = shortened(text, cap, focus)
    value = json.loads(short)
    kept = [row for row in value["data"]["orders"] if isinstance(row, dict)]
    assert rows[317] in kept
    assert (kept[0], kept[-1], value["page"], value["next"]) == (rows[0], rows[-1], 1, None)
    assert len(kept) + sum(map(int, ITEMS_CUT.findall(short))) == len(rows)
    assert cap * 0.8 < len(short) < cap * 1.1


@pytest.mark.parametrize(
    "written",
    [
        repr,
        lambda rows: json.dumps({"content": [{"type": "text", "text": json.dumps(rows)}]}),
        lambda rows: "".join(
            "-" + "".join(f" {k}: {v}\n " for k, v in r.items())[:-1] for r in rows
        ),
        lambda rows: "".join(
            f"<o><id>{r['id']}</id><state>{r['status']}</state></o>" for r in rows
        ),
    ],
    ids=["Python", "JSON in JSON", "YAML", "XML"],
)
def test_the_odd_row_out_survives_in_other_notations(written):
    rows = orders()
    rows[317]["status"] = "held"
    short = shortened(written(rows), 2000)
    assert "held" in short
    assert "1317" in short


def test_the_row_that_was_asked_for_is_found_behind_escapes():
    rows = orders()
    rows[317]["customer"] = "王小明"
    assert rows[317] in json.loads(shortened(json.dumps(rows), 900, "王小明买了什么？"))


def test_json_between_markers_stays_json_between_them():
    lines = shortened(f"<untrusted>\n{json.dumps(orders())}\n</untrusted>", 900).split("\n")
    assert (lines[0], json.loads(lines[1])[0], lines[2]) == (
        "<untrusted>",
        orders()[0],
        "</untrusted>",
    )


def test_an_object_of_many_keys_keeps_the_one_asked_for():
    stock = {f"sku-{n}": n % 50 for n in range(3000)}
    kept = json.loads(shortened(json.dumps(stock), 800, "How many of sku-1777?"))
    assert kept["sku-1777"] == stock["sku-1777"]
    assert f"{len(stock) - len(kept) + 1} keys cut" in kept["..."]


def test_a_log_inside_a_json_string_keeps_its_failure():
    lines = log()
    lines[250] = "FATAL out of memory"
    kept = json.loads(shortened(json.dumps({"exit": 1, "stdout": "\n".join(lines)}), 1200))
    assert kept["exit"] == 1
    assert lines[250] in kept["stdout"]


@pytest.mark.parametrize(
    "text",
    [
        "[" * 400 + '"' + "x" * 9000 + '"' + "]" * 400,
        "[" + "1," * 600_000 + "1]",
        "[" + "9" * 9000 + "]",
        json.dumps({"k" * 9000: 1}),
        json.dumps(dict.fromkeys(["a" * 9000, "b" * 9000])),
    ],
    ids=["deep", "dense", "a long number", "a long key", "long keys"],
)
def test_json_of_any_build_is_brought_near_the_cap(text):
    short = shortened(text, 1000)
    json.loads(short)
    assert len(short) < 1300


@pytest.mark.parametrize("start", ["[INFO]   started", '{"a":  1} and', "[" * 5000])
def test_text_that_only_looks_like_json_is_cut_as_text(start):
    text = start + " more  ]" * 500
    assert_is_a_cut_of(text, shortened(text, 1000))


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_log_keeps_its_one_failure_among_like_ones_with_its_stack(ending):
    lines = log()
    lines[20:480:4] = [f"10:00:00 ERROR retry {n} of the cache" for n in range(115)]
    stack = ["10:04:11 ERROR disk full", *(f"    at Store.write{c}(store.js)" for c in "ABCDEF")]
    lines[251:251] = stack
    short = shortened(ending.join(lines), 1500)
    assert ending.join(stack) in short
    assert 1 <= short.count("ERROR retry") <= 5


def test_a_table_keeps_its_header_and_its_odd_row():
    rows = orders()
    rows[317]["status"] = "held"
    lines = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
    kept = shortened("\n".join(lines), 900).split("\n")
    assert {lines[0], lines[318]} <= set(kept)


def test_test_output_keeps_the_failure_and_not_tests_that_are_named_for_errors():
    lines = [f"tests/test_{a}.py::test_error_{b} PASSED" for a in NAMES for b in NAMES]
    lines[130] = "tests/test_cart.py::test_total FAILED"
    assert lines[130] in shortened("\n".join(lines), 800)


def test_source_keeps_the_whole_function_that_was_asked_for():
    body = "".join(f"    {name.lower()} = step({name!r})\n" for name in NAMES[:10])
    functions = [f"def load_{a}_{b}(path):\n{body}\n" for a in NAMES for b in NAMES]
    functions[99] = f"def parse_invoice(path):\n{body}\n"
    assert functions[99] in shortened("".join(functions), 1200, "Fix the invoice parser")


@pytest.mark.parametrize("between", ["\n\n", " "])
def test_prose_keeps_the_paragraph_that_matches(between):
    chance = random.Random(1)
    paragraphs = [" ".join(chance.choices(NAMES, k=30)) + "." for _ in range(200)]
    paragraphs[77] = "Refunds take ten days. They go back to the card that paid. Cash is not given."
    assert paragraphs[77] in shortened(between.join(paragraphs), 1500, "How long is a refund?")


def test_parts_share_the_cap_and_keep_their_kinds():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 9000}}
    parts = [
        {"type": "text", "text": "Found these:"},
        {"type": "text", "text": json.dumps(orders()), "cache_control": {"type": "ephemeral"}},
        image,
        {"type": "input_text", "text": "\n".join(log())},
    ]
    heading, rows, kept_image, lines = shortened(parts, 2000)
    assert (heading, kept_image) == (parts[0], image)
    assert (json.loads(rows["text"])[0], rows["cache_control"]) == (
        orders()[0],
        {"type": "ephemeral"},
    )
    assert lines["type"] == "input_text"
    assert 1600 < len(rows["text"] + lines["text"]) < 2100


def test_many_small_parts_are_cut_as_one_text():
    image = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    parts = [image, *({"type": "text", "text": line} for line in log())]
    kept_image, text = shortened(parts, SMALLEST)
    assert kept_image == image
    assert_is_a_cut_of("\n".join(log()), text["text"])
    assert len(text["text"]) < SMALLEST + 50


def test_every_process_gives_the_same_bytes():
    text, focus = json.dumps(orders()), " ".join(NAMES)
    program = (
        "import sys; from context_service.core.shorten import shorten_text;"
        f"print(shorten_text(sys.stdin.read(), 3000, {focus!r}), end='')"
    )
    other = subprocess.check_output(
        [sys.executable, "-c", program],
        input=text,
        text=True,
        env=os.environ | {"PYTHONHASHSEED": "7"},
    )
    assert other == shorten_text(text, 3000, focus)
