import json

_PHRASES = {
    "adds": "both ways",
    "replaces": "instead",
    "ends": "no longer",
    "repeats": "as before",
    "unclear": "somehow",
}


def answer(*facts):
    """A model's answer. Each fact is a name, a value and the turns that it cites."""
    return json.dumps([{"name": n, "value": v, "turns": turns} for n, v, *turns in facts])


class Judge:
    """Answers the check's questions. It believes every claim and adds every value, unless told."""

    def __init__(self):
        self.false = set()  # Values.
        self.relations = {}  # By the old value and the new.

    def __call__(self, call):
        lines = call.messages[-1]["content"].split("\n")
        first, second = (line.split(": ", 2)[-1] for line in lines[:2])
        if lines[0].startswith("Claim"):
            return f"The user says something. Claim: {'false' if first in self.false else 'true'}"
        return f"The user has it {_PHRASES[self.relations.get((first, second), 'adds')]}."
