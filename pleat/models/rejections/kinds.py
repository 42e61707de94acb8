"""Telling what an error complains of: whether something is too big, and if so what."""

import re

from pleat.models.interface import RejectionKind
from pleat.models.rejections.figures import Sizes
from pleat.models.rejections.words import CONTEXT, INPUT, OUTPUT


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


_RATE = _any_of(
    r"\brate ?limit|throttl|\bquota\b|resource exhausted|concurrency limit|\b[io]?[tr]p[mdh]\b",
    r"(?:/ ?|\b(?:per|each|every|this|a|last|current) )(?:min|minute|sec|second|hour|day|month)\b",
    r"too many (?:concurrent )?requests|too (?:fast|often|quickly)",
    r"\b(?:daily|hourly|monthly|weekly|today)\b",
)
_MONEY = re.compile(r"\b(?:credits?|balance|afford|billing|payment|funds|spend\w*)\b")
_EXCESS = _any_of(
    r"exceed|overflow|overr[au]n|surpass|oversize|outgr|too (?:long|large|big|many|high|much)",
    r"(?<!must be )(?<!should be )\b(?:long|larg|great|bigg|high)er than|\bmore(?: \w+)? than",
    r"\b(?:over|above|beyond|past|outside)\b(?: \w+){0,4} (?:limit|max|context|window|cap|range)",
    r"(?:not|never|no longer|to) fit|\d\)? ?(?:tokens ?)?>|< ?=? ?\d|≤",
    r"\b(?:less|fewer|smaller|shorter|lower) (?:than|or)|at most|up to|\brange\b|\bbetween \d",
    r"\b(?:reduce|shorten|decrease|trim)\b|limited to|capped at|\b(?:limit|maximum) is \d",
    r"\b(?:limit|max\w*|length|window)(?: \w+){0,3} (?:reached|hit)|\bis full|exhausted",
    r"\b(?:reached|hit) (?:\w+ ){0,4}(?:limit|max)|\bonly (?:support|accept|allow|handle|hold)",
    r"\b(?:out of|no|not enough|insufficient) (?:context|room|space)",
)
_TOO_SMALL = _any_of(
    r"too (?:small|short|few|low)\b(?! (?:for|to (?:hold|fit)))|\bminimum\b",
    r"(?:higher|increase|increasing|raise) (?:the )?allowance",
)
_IN_TOKENS = re.compile(rf"token|allowance|{CONTEXT}")
_IN_BYTES = _any_of(
    r"\bbytes?\b|\d ?[kmg]i?b\b|megabyte|\bchar(?:acter)?s\b|payload|\bentity\b|\bbody\b",
    r"content length|(?:request|file|image)(?: is)? (?:size|too large|too big)|\bgrpc\b",
)
_LONG_STRING = re.compile(r"\bstring (?:too long|above|should have at most)")
_TEXT_FIELD = re.compile(r"\b(?:content|text|input|prompt|output|instructions|url|data)\b")
# Limits that a shorter conversation does not cure.
_OTHER_THING = _any_of(
    r"(?:many|number of|\d) (?:\w+ )?(?:images|tools|functions|files|documents|pages|items|blocks"
    r"|messages|sequences|properties|choices)\b",
    r"\b(?:array|dimensions?|pixels?|name|id|description|schema|stop|temperature|top [pk]|seed"
    r"|penalty|logprobs|logit|retries|budget tokens|recursion|timeout|duration|memory)\b",
)
_BAD_SIGNATURE = _any_of(
    r"invalid signature.{0,20}(?:thinking|thought)",
    r"thought signature is (?:not valid|invalid)|(?:invalid|corrupt\w*) thought signature",
    r"bound to a different conversation|invalid encrypted content",
    r"encrypted content.{0,120}could not be (?:verified|decrypted)",
)
_TOOLS = r"(?:tools|functions|(?:tool|function) (?:use|usage|call\w*))"
_NO_TOOLS = _any_of(
    r"\b(?:not|no|lacks?|without|cannot|unable)(?: \w+){0,4} (?:support\w*|use|accept|handle|allow"
    r"|call|have|offer|capable|compatible|trained)"
    rf"(?: for| of| with| the| native| using)* {_TOOLS}\b",
    rf"(?<!parallel )(?<!for )\b{_TOOLS}:?(?: \w+){{0,3}} (?:unsupported|disabled|unavailable"
    r"|not (?:\w+ )?(?:supported|enabled|available|allowed|permitted|implemented)|requires? --)",
    rf"\b(?:unsupported|unrecognized|unknown|unexpected)(?: \w+){{0,3}}:? {_TOOLS}(?:$|[.,])",
    r"enable auto tool choice|\b(?:no|lacks) (?:tool|function)(?: \w+)? (?:support|capab)",
)


def kind_of(status: int, words: str, codes: str, sizes: Sizes) -> RejectionKind:
    everything = f"{words}. {codes}"
    about_context = "context" in everything and _EXCESS.search(everything)
    if status == 402 or (status != 429 and _MONEY.search(words) and not about_context):
        return RejectionKind.OTHER
    if _RATE.search(everything) or (status == 429 and not about_context):
        return RejectionKind.RATE_LIMIT
    if _BAD_SIGNATURE.search(everything):
        return RejectionKind.BAD_SIGNATURE
    if kind := _too_big(words, sizes) or _too_big_by_code(codes):
        return kind
    if status == 413:
        return RejectionKind.PAYLOAD_TOO_LARGE
    return RejectionKind.TOOLS_UNSUPPORTED if _NO_TOOLS.search(everything) else RejectionKind.OTHER


def _too_big(words: str, sizes: Sizes) -> RejectionKind | None:
    if re.search(r"allowance[^.]{0,40} -\d\d", words):  # The server's own sum of the room left.
        return RejectionKind.CONTEXT_FULL
    in_tokens = _IN_TOKENS.search(words)
    # Stating a limit in tokens is a complaint in itself.
    stated = in_tokens and (sizes.window or sizes.limit or sizes.max_output or 0) >= 100
    if not (stated or _EXCESS.search(words)) or _TOO_SMALL.search(words):
        return None
    if not in_tokens and _LONG_STRING.search(words):
        field = _LONG_STRING.split(words)[0]
        is_text = _TEXT_FIELD.search(field) and not _OTHER_THING.search(field)
        return RejectionKind.PAYLOAD_TOO_LARGE if is_text else None
    if _OTHER_THING.search(words) and not (re.search(CONTEXT, words) or (stated and sizes.prompt)):
        return None
    if in_tokens:
        return _which_side(words, sizes)
    if _IN_BYTES.search(words):
        return RejectionKind.PAYLOAD_TOO_LARGE
    if re.search(r"long|length|large|big|size", words) and re.search(f"{INPUT}|{OUTPUT}", words):
        return _which_side(words, sizes)
    return None


def _which_side(words: str, sizes: Sizes) -> RejectionKind:
    """The allowance is to blame only when no prompt, however short, would have left it room."""
    limit = sizes.window or sizes.limit
    if limit and sizes.output:
        output = sizes.output >= limit > (sizes.prompt or 0)
    elif sizes.max_output and not sizes.window:
        output = True
    else:
        output = bool(re.search(OUTPUT, words)) and not (sizes.prompt or re.search(INPUT, words))
    return RejectionKind.OUTPUT_LIMIT if output else RejectionKind.CONTEXT_FULL


def _too_big_by_code(codes: str) -> RejectionKind | None:
    for code in filter(_EXCESS.search, codes.split(". ")):
        if re.search(rf"{CONTEXT}|{INPUT}|token|allowance", code):
            return _which_side(code, Sizes())
        if _IN_BYTES.search(code):
            return RejectionKind.PAYLOAD_TOO_LARGE
    return None
