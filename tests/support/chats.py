"""Builds OpenAI-format conversations whose sizes are easy to reason about."""

import json
import random
import re
from collections import Counter

from pleat.chat.v1 import chat_pb2 as chat
from pleat.context.v1 import context_pb2 as context
from pleat.formats.openai import add_messages, message_to_openai

# Each is one token, with its space, for any tokenizer that the tests meet.
_WORDS = "the cat sat on a mat and then ran to his old red box for some more tea"


def words(count, seed=0):
    return " ".join(random.Random(seed).choices(_WORDS.split(), k=count))


def system(content):
    return {"role": "system", "content": content}


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def calls(*ids, **arguments):
    function = {"name": "look_up", "arguments": json.dumps(arguments)}
    tool_calls = [{"id": id_, "type": "function", "function": function} for id_ in ids]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}


def result(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def turns(count, size=100, start=0):
    """Questions and answers of `size` tokens each, which open with `question 0`, `answer 0`…"""
    return [
        speaker(f"{noun} {n}: {words(size, n)}")
        for n in range(start, start + count)
        for speaker, noun in ((user, "question"), (assistant, "answer"))
    ]


def tool_rounds(count, size=100, start=0):
    return [
        message
        for n in range(start, start + count)
        for message in (calls(f"c{n}", step=n), result(f"c{n}", f"result {n}: {words(size, n)}"))
    ]


def conversation(messages, id="", tenant="", user=""):
    proto = chat.Conversation(id=id, scope=chat.Scope(tenant=tenant, user=user))
    add_messages(proto, messages)
    return proto


def prompt(messages, id="", tenant="", user="", model="m", **fields):
    return context.Prompt(
        conversation=conversation(messages, id, tenant, user), model=model, **fields
    )


def as_dicts(messages):
    return [message_to_openai(message) for message in messages]


def all_text(messages):
    """Every string in some dicts or protos, for `in`."""
    if isinstance(messages, str):
        return messages
    if isinstance(messages, chat.Message):
        return all_text(message_to_openai(messages))
    if isinstance(messages, dict):
        return all_text(list(messages.values()))
    return "" if messages is None else "\n".join(map(all_text, messages))


def gist(call):
    """A scripted summariser's answer: some of the plain words of the chat that it was given."""
    chat_text = call.text.partition("<pleat_chat>")[2].partition("</pleat_chat>")[0]
    earlier = call.text.partition("<pleat_previous_summary>")[2].partition("</")[0]
    found = Counter(re.findall(r"\b[a-z]{3,20}\b|[^\W\x00-\x7f]{1,8}", earlier + chat_text))
    return " ".join(word for word, _ in found.most_common(24))


def labelled(label):
    """A summary of any chat that is made of `words`, which a test can know again by its label."""
    return f"{label} {_WORDS}"
