"""Chats that state facts, and a scripted model that proposes exactly those."""

import json
import re

from tests.support.chats import user


def stating(*numbers):
    return [user(" ".join(f"My locker {n} is painted shade{n}." for n in numbers))]


def proposing(call):
    found = re.findall(r"My (locker \d+) is painted (shade\d+)", call.text)
    return json.dumps([{"name": name, "value": value, "turns": [0]} for name, value in found])
