"""Reducing an error to plain lower-case words, with one spelling for each idea."""

import re

_CHINESE = {
    "最大输出|最大生成": " maximum output ",
    "超长|过长|太长|過長|过大|太大|过多": " too long ",
    "不能超过|不得超过|不超过": " cannot exceed ",
    "超过了?|超出了?|超過|超限|大于": " exceeds ",
    "上下文": " context ",
    "提示词|输入|輸入|消息|对话": " input ",
    "输出|輸出": " output ",
    "最大|最多|上限|限制": " limit ",
    "长度|長度": " length ",
    "当前|实际": " current ",
    "请求体": " request body ",
    "频率|速率|并发|每分钟|限流": " rate limit ",
    "余额|欠费|额度": " credit ",
    "不支持": " does not support ",
    "工具|函数调用": " tools ",
    "[，；]": ", ",
    "。": ". ",
    "：": ": ",
    "[（【]": " (",
    "[）】]": ") ",
    r"[\u4e00-\u9fff]+": " ",
}
_SPELLINGS = {
    r"https?://\S+": " ",
    r"(?:request|trace|correlation)[ _-]?id\W{0,4}[\w-]+": " ",
    r"\(parameter=[^)]*\)": " ",  # Repeats a number without its unit.
    **_CHINESE,
    r"\[\d+\]|(?<=[a-z\]])\.\d+": "",  # The indexes in a field's path.
    r"(?<=\d),(?=\d{3}(?!\d))": "",
    r"\bmax_?(?:new_?|completion_?|output_?)?tokens?(?:_to_sample|_count)?\b|max_gen_len"
    r"|\bn(?:um)?_predict": "allowance",
    r"\bn(?:um)?_ctx\w*|max_(?:model|seq|sequence)_len\w*|max_position_embeddings|\bctx\b": (
        "context size"
    ),
    r"max(?:imum)? tokens(?= (?:you |value|parameter|setting|requested|to generate))": "allowance",
    r"\bn_keep\b": "prompt",
    # Go's errors, which are about time.
    r"context (?:deadline exceeded|cancell?ed)|deadline[ _]exceeded": "timeout",
    r"n['’]t\b": " not",
    r"['’]s\b": "",
    r"""[`'"\\*]""": "",
    r"_|(?<=[a-z])-(?=[a-z])|(?<=\d)-(?=token)": " ",
    r"\n": ". ",
    r"\s+": " ",
}
_RULES = [(re.compile(pattern), spelling) for pattern, spelling in _SPELLINGS.items()]
_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")


def plain_words(text: str) -> str:
    """`allowance` stands for the output limit's many names."""
    text = _HUMP.sub("_", text).lower()
    for pattern, spelling in _RULES:
        text = pattern.sub(spelling, text)
    return text
