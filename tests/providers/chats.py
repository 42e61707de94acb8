"""Pieces of the chats that every provider is sent."""

import base64
import io

from PIL import Image

PROVIDERS = ("openai", "azure", "claude", "bedrock", "gemini", "vertex_gemini", "vertex_claude")
CLAUDES = ("claude", "bedrock", "vertex_claude")
SCHEMA = {"type": "object", "properties": {"q": {"type": "string"}}, "required": ["q"]}
FIND = {
    "type": "function",
    "function": {"name": "find", "description": "Find", "parameters": SCHEMA},
}


def image(width=64, height=64, form="PNG"):
    Image.new("RGB", (width, height)).save(file := io.BytesIO(), form)
    url = f"data:image/{form.lower()};base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def results(message, content="Found it"):
    calls = message.get("tool_calls") or ()
    return [{"role": "tool", "tool_call_id": call["id"], "content": content} for call in calls]
