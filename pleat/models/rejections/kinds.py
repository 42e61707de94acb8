"""Telling what an error complains of: whether something is too big, and if so what."""

import math
import re

from pleat.models.interface import RejectionKind
from pleat.models.rejections.figures import Sizes
from pleat.models.rejections.payloads import LEAST_BYTES, over_allowance, unit_of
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
    r"\b(?:is|are) (?:over|above) \d",
    r"(?:not|never|no longer|to) fit|\d\)? ?(?:tokens ?)?>|< ?=? ?\d|≤",
    r"\b(?:less|fewer|smaller|shorter|lower) (?:than|or)",
    r"at most|a maximum of|up to|\brange\b|\bbetween \d",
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
_SIZE_IN_BYTES = re.compile(r"(\d{1,12}) (?:bytes|char)|\d ?[kmg]i?b\b")
# The fields that shrink with a conversation, or limit the answer. It matches the end of a path.
_SIZED_FIELD = re.compile(
    rf"(?:{INPUT}|{OUTPUT}|{CONTEXT}|tokens|\b(?:contents?|parts|url|data|base64|images?|body))\W*$"
)
# Limits that a shorter conversation does not cure.
_OTHER_THING = _any_of(
    r"(?:many|number of|\d) (?:\w+ )?(?:tools|functions|items|blocks|sequences|properties)\b",
    r"\b(?:array|dimensions?|pixels?|name|id|description|schema|stop|temperature|top [pk]|seed"
    r"|cache key|choices|penalty|logprobs|logit|retries|budget tokens|recursion|timeout"
    r"|duration|memory)\b",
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


def kind_of(status: int, words: str, codes: str, param: str, sizes: Sizes) -> RejectionKind:
    """Classify an error. Its status, its code and the field that it blames outrank its prose."""
    everything = f"{words}. {codes}"
    about_context = "context" in everything and _EXCESS.search(everything)
    if status == 402 or (status != 429 and _MONEY.search(words) and not about_context):
        return RejectionKind.OTHER
    coded = _too_big_by_code(codes)
    if re.search(CONTEXT, codes) and coded:
        return _which_side(words, sizes) if sizes.output else coded
    if _RATE.search(everything) or (status == 429 and not about_context):
        return (
            RejectionKind.PAYLOAD_TOO_LARGE if over_allowance(words) else RejectionKind.RATE_LIMIT
        )
    if _BAD_SIGNATURE.search(everything):
        return RejectionKind.BAD_SIGNATURE
    if (not param or _SIZED_FIELD.search(param)) and (kind := _too_big(words, sizes) or coded):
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
    over = (sizes.prompt or 0) > (sizes.limit or math.inf)
    if not (stated or over or _EXCESS.search(words)) or _TOO_SMALL.search(words):
        return None
    unit = None if stated else unit_of(words)
    if unit in ("messages", "images"):
        return RejectionKind.PAYLOAD_TOO_LARGE
    if _OTHER_THING.search(words) and not (re.search(CONTEXT, words) or (stated and sizes.prompt)):
        return None
    if unit and (size := _SIZE_IN_BYTES.search(words)):
        # A limit too low for any conversation is on some short field.
        return None if size[1] and int(size[1]) < LEAST_BYTES else RejectionKind.PAYLOAD_TOO_LARGE
    if in_tokens:
        return _which_side(words, sizes)
    if unit:
        return RejectionKind.PAYLOAD_TOO_LARGE
    if re.search(r"long|length|large|big", words) and re.search(f"{INPUT}|{OUTPUT}", words):
        return _which_side(words, sizes)
    return None


def _which_side(words: str, sizes: Sizes) -> RejectionKind:
    """Blame the output limit only when no prompt, however short, would have left it room."""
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
        if unit_of(code):
            return RejectionKind.PAYLOAD_TOO_LARGE
    return None
