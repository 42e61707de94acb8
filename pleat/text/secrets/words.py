"""The words with which people state a secret, or only talk about one. Patterns ignore case."""

import re

PASSWORD = (
    r"pass(?:word|wd|phrase|code|wort)|pass phrase|\bpwd?\b|_pass\b|_pwd?\b"
    r"|(?:seed|recovery) phrase"
    r"|contrase[ñn]a|\bsenha|palavra-passe|mot de passe|kennwort|wachtwoord|lösenord|hasło"
    r"|şifre(?:m|si)?|kata sandi|mật khẩu|пароль|密码|密碼|口令|パスワード|비밀번호|पासवर्ड"
    r"|كلمة (?:المرور|السر)"
)
PIN = r"\bm?pin(?:[ -]?code| number)?|\bcv[vc]2?|\botp|security code|暗証番号"
SEED = (
    r"(?:seed|recovery|backup|secret|wallet)[_ -]?(?:phrase|words?)|wallet seed|\bseed(?::| is)"
    r"|mnemonic|(?:12|24)[ -]words?|frase semilla|сид-фраза|助记词|助記詞"
)
KEY = (
    r"(?:api|app|access|secret|private|account|auth|signing|encryption|master|subscription"
    r"|licen[cs]e|admin)[_ -]?key|(?-i:[A-Z]_KEY)|token|(?:\b|j)sessionid|phpsessid|cookie"
    r"|secret(?:_key_base)?|[?&](?:key|sig|x-amz-signature)|clave (?:de )?api|clé (?:d')?api"
    r"|chave (?:de |da )?api|api-schlüssel|токен|密钥|金鑰|令牌|apiキー|トークン"
)
# An agent needs these in its next call, and they open nothing.
OPENS_NOTHING = re.compile(
    r"(?i)(?:page|next|continuation|pagination|cursor|sync|fit|idempotency)[_ -]?token$"
    r"|(?:PUBLIC|PUBLISHABLE|PRIMARY|FOREIGN|PARTITION|SORT|CACHE|OBJECT|ROUTING|PROJECT|ISSUE"
    r"|STORAGE|IDEMPOTENCY|S3)_KEY$"
)
NOT_A_CARD = (
    r"(?:order|booking|tracking|invoice|reference|ticket|imei|订单|单号)"
    r"""(?:[_ ]?(?:number|no\.?|id|code|号))?(?: is|是)?[ :：#="\\]+"""
)
HAS_A_PIN = re.compile(r"(?i)\b(?:card|atm|bank|debit|upi|m ?pin|phone|sim|door|lock|account|app)")
ADDRESS = re.compile(
    r"(?i)address|\b(?:india|road|rd|street|lane|marg|sector|colony|layout|flat|district|village"
    r"|city|state|area|post(?:al| office)?|zip|deliver\w*|ship\w*|live[sd]?|moved|delhi|mumbai|goa"
    r"|bengaluru|bangalore|chennai|kolkata|hyderabad|pune|karnataka|maharashtra|kerala|tamil nadu"
    r"|gujarat|rajasthan|punjab|haryana|telangana|bengal|bihar|odisha|assam|pradesh)\b|nagar\b"
    r"|pincode"
)
CHANGING = re.compile(r"(?i)\b(?:changed|(?:re)?set|updated|switched|(?:change|update) my)\b")

OF_WHAT = (
    r"(?: (?:for|to|of|on|at|de|del|do|da|du|für|voor|van|от|для)(?: [^\s,;]+){1,4}?)"
    r"|[a-z]{0,2}"
)
IS = (
    r"(?:'s|’s| (?:is|was|to|will be|(?:has been|was|is) (?:re)?(?:set|changed) to|es|era|é|est"
    r"|c'est|ist|lautet|è|är|adalah|là|это|هي|—))(?: (?:now|still|just|actually|currently))?[ :,]"
    r"| ?(?:就?是|[改设]?[为為成]|は|[는은])"
)

# Small words that no password begins with, and that end a passphrase.
GRAMMAR = frozenset(
    """a about all also always an and any are as at be because been being both but by can could
    do does for from has have here how i if in is it its just like me more much my never no not
    now of on one only or our please quite rather really should so some something still such than
    thanks that the their then there this to too very way was we what when where which while will
    with without would you your await lambda new
    muy demasiado una que pero não muito uma trop très pas une nicht sehr mein meine niet очень
    """.split()  # noqa: SIM905 - a list would take a line a word
)
_REMARKS = frozenset(
    """wrong correct incorrect right valid invalid weak strong short long secure insecure safe
    unsafe fine good okay easy hard simple difficult complex same different empty blank secret
    private case case-sensitive stolen lost gone forgotten broken unknown known hidden sent reset
    kept shown written given mandatory optional necessary important temporary old older due about
    log login sign access open enter unlock protect continue confirm verify change make keep
    none null true false bytes string text bool boolean undefined
    incorrecta correcta inválida débil segura errada incorreta fraca faux oublié expiré invalide
    faible falsch abgelaufen ungültig sicher errata sbagliata verkeerd verlopen неверный
    """.split()  # noqa: SIM905 - as above
)
# Replies to "What is your password?" that are not one.
REPLIES = frozenset(
    """yeah nope sure sorry dunno unsure forgot forget wait hang hold hello help skip cancel stop
    done later nothing never nevermind huh hmm hmmm thank cannot can't don't won't i'll i'm let
    what's forgetting maybe alright hey nah
    """.split()  # noqa: SIM905 - as above
)
ABOUT_A_FLAG = frozenset(["flag", "option", "argument", "parameter", "switch", "instead"])
NO_VALUE = frozenset(["null", "none", "nil", "n/a", "yes", "no", "true", "false", "string", "text"])
# Software ships with these passwords. They are ordinary words elsewhere in a chat.
DEFAULTS = frozenset(
    """password passwd pass secret admin root user guest test example default postgres mysql redis
    mongo local value token
    """.split()  # noqa: SIM905 - as above
)
# Common words that BIP 39's English list lacks.
NEVER_IN_A_SEED = "(?i:and|the|but|for|with|are|was|not|from|your|which|should|would|could|has|its)"

_PLACEHOLDER = re.compile(
    r"(?i)\[secret.*|[\W_x]*|<.*>|\[[a-z_ ]+\]|\$?\{.*|\$\(.*|\$[A-Z_]+|%\(?\w+[%)]s?"
    r"|\[?your(?:[\W_].*)?"
)


def is_placeholder(value: str) -> bool:
    """Tell whether a value stands in for a secret, as `<password>` and `****` do."""
    return len(value) < 200 and bool(_PLACEHOLDER.fullmatch(value))


def is_remark(word: str) -> bool:
    """Tell whether "my password is WORD" describes the password rather than gives it."""
    return word in _REMARKS or word.endswith(("ed", "ing", "ly", "able", "ible", "n't", "n’t"))
