"""The models that the docs, the examples and the messages name are ones that people can use."""

import re
import subprocess
from datetime import date
from pathlib import Path

from pleat.models.catalogue import load_catalogue

ROOT = Path(__file__).parents[2]
# Move this on with each release. Against today's date, the test would fail with no change made.
STILL_SERVED_ON = date(2027, 7, 1)
# Benchmarks name a model only to pick a peer's tokenizer.
EXEMPT = ("tests/", "benchmarks/trimming.py", "CHANGELOG")
NAMED = re.compile(
    r"\b(?:(?:openai|anthropic|gemini|bedrock|vertex_ai|deepseek|mistral|azure)/)?"
    r"(?:global\.anthropic\.)?(?:gpt-\d|claude-[a-z]+-\d|gemini-\d|deepseek-[a-z]|mistral-[a-z])"
    r"[\w.:-]*\w"
)


def named_models():
    files = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    for name in files:
        if not name.startswith(EXEMPT) and (ROOT / name).is_file():
            text = (ROOT / name).read_text(errors="ignore")
            yield from ((name, model) for model in NAMED.findall(text))


def is_current(model):
    catalogue = load_catalogue()
    fields = catalogue.entry(*catalogue.split(model)).fields
    return bool(fields) and fields.get("deprecation_date", "9999") > STILL_SERVED_ON.isoformat()


def test_every_named_model_is_in_the_catalogue_and_not_about_to_end():
    named = set(named_models())
    assert ("docs/models.md", "openai/gpt-6-sol") in named
    assert sorted(pair for pair in named if not is_current(pair[1])) == []


def test_a_model_that_ends_soon_or_never_was_is_noticed():
    found = NAMED.findall("Use `openai/gpt-4o-mini`, or claude-sonnet-99.")
    assert [is_current(model) for model in found] == [False, False]
