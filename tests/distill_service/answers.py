import json


def answer(*facts):
    """A model's answer. Each fact is a name, a value and the turns that it cites."""
    return json.dumps([{"name": n, "value": v, "turns": turns} for n, v, *turns in facts])
