"""Reducing an error to plain lower-case words, with one spelling for each idea."""

import re

INPUT = r"\b(?:inputs?|prompts?|messages?|conversation|history|chat|text|query|transcript)\b"
OUTPUT = (
    r"\b(?:allowance|outputs?|completions?|generat\w+|predict\w+|response|reply|answer"
    r"|new(?= tokens))\b"
)
CONTEXT = r"\b(?:context|window|(?:model|sequence|seq)(?: max\w*)? len\w*|kv cache)\b"

_CHINESE = {
    "超长|过长|太长|過長|过大|太大|过多": " too long ",
    "不能超过|不得超过|不超过": " cannot exceed ",
    "超过|超出|超過|超限|大于": " exceeds ",
    "上下文": " context ",
    "提示词|输入|輸入|消息|对话": " input ",
    "输出|輸出|生成": " output ",
    "频率|速率|并发|每分钟|限流": " rate limit ",
    "最大|最多|上限|限制": " limit ",
    "范围": " range ",
    "长度|長度": " length ",
    "当前|实际": " current ",
    "请求体": " request body ",
    "余额|欠费|额度": " credit ",
    "不支持": " does not support ",
    "工具|函数调用": " tools ",
    "[，；]": ", ",
    "。": ". ",
    "：": ": ",
    "（": " (",
    "）": ") ",
    r"[\u4e00-\u9fff]+": " ",
}
_NOISE = {
    r"https?://\S+": " ",
    r"(?:request|trace|correlation)[ _-]?id\W{0,4}[\w-]+": " ",
    r"\(parameter=[^)]{0,80}\)": " ",  # Repeats a number without its unit.
    r"\[\d+\]|(?<=[a-z\]])\.\d+|<\d{3}>": "",  # Indexes in a field's path, and codes.
    r"(?<=\d),(?=\d{3}(?!\d))|(?<=\d\d)\.0\b": "",
}
_SYNONYMS = {
    r"\bmax_?(?:new_?|completion_?|output_?)?tokens?(?:_to_sample|_count)?\b(?!_)|max_gen_len"
    r"|max(?:imum)? tokens(?= (?:you |value|parameter|setting|requested|to generate|must"
    r"|should|is too|cannot))"
    r"|\bn(?:um)?_predict": "allowance",
    r"\bn(?:um)?_ctx\w*|max_(?:model|seq|sequence)_len\w*|max_position_embeddings|\bctx\b": (
        "context size"
    ),
    r"\bn_keep\b": "prompt",
    r"\bwon['’]t\b": "will not",
    r"\bcan['’]t\b": "cannot",
    r"n['’]t\b": " not",
    r"""['’]s\b|[`'"\\*]""": "",
    r"_|(?<=[a-z])-(?=[a-z])|(?<=\d)-(?=token)": " ",
    r"\n": ". ",
    r"\s+": " ",
}
# Our words in their other senses.
_HOMONYMS = {
    r"context cancell?ed|(?:context )?deadline exceeded|(?:took|taking) too long": "timeout",
    r"index (?:is )?out of range": "bug",
    r"\b(?:access|auth\w*|bearer|api|session|page|unexpected|invalid|special|security) tokens?\b"
    r"|\btoken (?:has |is )?(?:expired|invalid)": "credential",
    r"\b(?:invalid|malformed|extra|(?:check|reformat) your) inputs?\b": "",
    r"\binput (?=validation|should be)": "",
    r"chat.completions?|error (?:message|response)|new (?:chat|conversation)": "",
}
_RULES = [
    (re.compile(pattern), spelling)
    for pattern, spelling in (_NOISE | _CHINESE | _SYNONYMS | _HOMONYMS).items()
]
_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")


def plain_words(text: str) -> str:
    """Normalise an error's text. Each name for the output limit becomes `allowance`."""
    text = _HUMP.sub("_", text).lower()
    for pattern, spelling in _RULES:
        text = pattern.sub(spelling, text)
    return " ".join(text.split())
