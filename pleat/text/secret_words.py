"""The words with which people state a secret, as patterns that ignore case."""

PASSWORD = (
    r"pass(?:word|wd|phrase|code|wort)|pass phrase|\bpwd?\b|_pass\b|_pwd\b|(?:seed|recovery) phrase"
    r"|contrase[ñn]a|\bsenha|palavra-passe|mot de passe|kennwort|wachtwoord|lösenord|hasło"
    r"|şifre(?:m|si)?|kata sandi|mật khẩu|пароль|密码|密碼|口令|パスワード|비밀번호|पासवर्ड"
    r"|كلمة (?:المرور|السر)"
)
PIN = r"\bpin(?: code| number)?|\bcv[vc]2?|security code|暗証番号"
KEY = (
    r"(?:api|access|secret|private|account|auth|signing|encryption|master|subscription)[_ -]?key"
    r"|secret(?:_key_base)?|[?&](?:key|sig|x-amz-signature)|clave (?:de )?api|clé (?:d')?api"
    r"|chave (?:de |da )?api|api-schlüssel|токен|密钥|金鑰|令牌|apiキー|トークン"
)
# An agent needs these in its next call, and they open nothing.
HARMLESS_TOKEN = r"page|next|continuation|pagination|cursor|sync|fit|idempotency"
NOT_A_CARD = (
    r"(?:order|booking|tracking|invoice|reference|ticket|imei|订单|单号)"
    r"""(?:[_ ]?(?:number|no\.?|id|code|号))?(?: is|是)?[ :：#="\\]+"""
)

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


def is_remark(word: str) -> bool:
    """Whether "my password is WORD" describes the password rather than gives it."""
    return word in _REMARKS or word.endswith(("ed", "ing", "ly", "able", "ible", "n't", "n’t"))
