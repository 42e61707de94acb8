"""Telling what an error complains of: whether something is too big, and if so what."""

import re

from pleat.models.interface import RefusalKind
from pleat.models.refusals.figures import BOTH, CONTEXT, INPUT, OUTPUT, Sizes

_RATE = re.compile(
    r"\brate ?limit|\b[tr]p[mdh]\b|\b[io]tpm\b|(?:\bper |/ ?|\b(?:each|every) )(?:min|sec|hour|day)"
    r"|too many (?:concurrent )?requests|throttl|\bquota\b|\b(?:daily|hourly|monthly|weekly)\b"
    r"|resource exhausted|concurrency limit"
)
_MONEY = re.compile(r"\b(?:credits?|balance|afford|billing|payment|funds|spend\w*)\b")
_EXCESS = re.compile(
    r"exceed|overflow|overr[au]n|surpass|oversize|outgr|too (?:long|large|big|many|high|much)"
    r"|(?<!must be )(?<!should be )\b(?:long|larg|great|bigg|high)er than|\bmore(?: \w+)? than"
    r"|\b(?:over|above|beyond|past|outside)\b(?: \w+){0,4} (?:limit|max|context|window|cap|range)"
    r"|(?:not|never|no longer|to) fit\b|\b(?:less|fewer|smaller|shorter|lower) than|at most|up to"
    r"|\d\)? ?(?:tokens ?)?>|<|≤|\b(?:reduce|shorten|decrease|trim)\b|\brange\b|\bbetween \d"
    r"|\b(?:limit|max\w*|length|window)(?: \w+){0,3} (?:reached|hit)|\b(?:reached|hit) (?:\w+ ){0,4}"
    r"(?:limit|max)|\bis full|\b(?:out of|no|not enough|insufficient) (?:context|room|space)"
    r"|exhausted|\bonly (?:support|accept|allow|handle|has|hold)|limited to|capped at"
)
_TOO_SMALL = re.compile(
    r"(?:higher|increase|increasing|raise) (?:the )?allowance|allowance.{0,20}>="
)
_BYTES = re.compile(
    r"\bbytes?\b|\d ?[kmg]i?b\b|megabyte|payload|\bentity\b|\bbody\b|content length|file size"
    r"|request (?:size|too large)|image (?:size|is too large|too large)|\bchar(?:acter)?s\b"
)
_LONG_STRING = re.compile(r"\bstring (?:too long|above|should have at most)")
_TEXT_FIELD = re.compile(r"\b(?:content|text|input|prompt|output|instructions|url|data)\b:?")
# Limits that a shorter conversation does not cure.
_OTHER_THING = re.compile(
    r"(?:many|number of|\d) (?:\w+ )?(?:images|tools|functions|files|documents|pages|items|blocks|"
    r"messages|stop sequences|properties|choices)\b(?! (?:in|of) )|\barray\b|dimension|pixel|"
    r"\b(?:name|id|description|schema|stop|temperature|top [pk]|seed|penalty|logprobs|retries|"
    r"budget tokens|recursion|timeout|duration|memory)\b"
)
_TOOLS = r"(?:tools?|functions?(?: call\w*)?|tool (?:use|call\w*|choice))"
_NO_TOOLS = re.compile(
    rf"\b(?:not|no|lacks?|without|cannot)(?: \w+){{0,4}} (?:support\w*|use|accept|handle|allow|call|"
    rf"capable of)(?: for| the| any| native| using)* {_TOOLS}\b(?! (?:choice|type|role|result|messa))"
    rf"|(?<!parallel )(?<!role )\b(?:tools|tool use|(?:tool|function) call\w*)(?: \w+){{0,3}}:? "
    r"(?:not (?:\w+ )?(?:supported|enabled|available|allowed|permitted|implemented)|unsupported|"
    r"disabled|unavailable|requires? --)"
    r"|\b(?:unsupported|unrecognized|unknown|unexpected)(?: \w+){0,3}:? (?:tools|functions|tool use"
    r"|function calling)\b|enable auto tool choice|\bno (?:tool|function)(?: \w+)? support"
)


def kind_of(status: int, words: str, codes: str, sizes: Sizes) -> RefusalKind:
    everything = f"{words}. {codes}"
    if status == 402 or (status != 429 and _MONEY.search(words) and not _about_context(words)):
        return RefusalKind.RATE_LIMIT if _RATE.search(codes) else RefusalKind.OTHER
    if _RATE.search(everything) or (status == 429 and not _about_context(everything)):
        return RefusalKind.RATE_LIMIT
    if kind := _too_big(words, sizes) or _too_big_by_code(codes):
        return kind
    if status == 413:
        return RefusalKind.PAYLOAD_TOO_LARGE
    if _NO_TOOLS.search(everything):
        return RefusalKind.TOOLS_UNSUPPORTED
    return RefusalKind.OTHER


def _about_context(words: str) -> bool:
    return bool(re.search(CONTEXT, words) and _EXCESS.search(words))


def _too_big(words: str, sizes: Sizes) -> RefusalKind | None:
    if re.search(r"allowance[^.]{0,40} -\d\d", words):  # The server's own "room that is left".
        return RefusalKind.CONTEXT_FULL
    limit = sizes.window or sizes.limit
    if not (_EXCESS.search(words) or _named_limit(words, sizes)) or _TOO_SMALL.search(words):
        return None
    context = re.search(CONTEXT, words)
    if not (context or "token" in words or "allowance" in words):
        if _LONG_STRING.search(words):
            field = _LONG_STRING.split(words)[0]
            is_text = _TEXT_FIELD.search(field) and not _OTHER_THING.search(field)
            return RefusalKind.PAYLOAD_TOO_LARGE if is_text else None
        if _BYTES.search(words) and not _OTHER_THING.search(words):
            return RefusalKind.PAYLOAD_TOO_LARGE
    if not context and not sizes.prompt and _OTHER_THING.search(words):
        return None
    if not context and "token" not in words and "allowance" not in words:
        is_long = re.search(r"long|length|large|size", words) and not _OTHER_THING.search(words)
        return RefusalKind.CONTEXT_FULL if is_long and re.search(INPUT, words) else None
    if limit and sizes.output and (sizes.window or sizes.prompt):
        alone = sizes.output >= limit > (sizes.prompt or 0)
        return RefusalKind.OUTPUT_LIMIT if alone else RefusalKind.CONTEXT_FULL
    about_input = sizes.prompt or re.search(INPUT, words) or BOTH.search(words)
    if sizes.max_output and not sizes.window:
        return RefusalKind.OUTPUT_LIMIT
    if re.search(OUTPUT.replace("|new", ""), words) and not about_input:
        return RefusalKind.OUTPUT_LIMIT
    return RefusalKind.CONTEXT_FULL


def _named_limit(words: str, sizes: Sizes) -> bool:
    """Stating a limit in tokens is a complaint in itself."""
    named = sizes.window or sizes.limit or sizes.max_output
    return bool(named and re.search(rf"{CONTEXT}|tokens|allowance", words) and named >= 100)


def _too_big_by_code(codes: str) -> RefusalKind | None:
    for code in filter(_EXCESS.search, codes.split(". ")):
        if re.search(rf"{CONTEXT}|{INPUT}|tokens", code):
            return RefusalKind.CONTEXT_FULL
        if _BYTES.search(code):
            return RefusalKind.PAYLOAD_TOO_LARGE
    return None
