"""The formats of keys that can be recognised with no word around them."""

_PREFIXES = (
    # Model providers and their tools
    r"(?:sk|xai|pplx|nvapi|tvly)-|(?:hf|api_org|gsk|r8|pcsk|lsv2_[ps][tk])_",
    # Code hosts and package registries
    r"(?:gh[pousr]|github_pat|npm|rubygems|CLOJARS|dckr_pat|sgp|sq[apu])_|ATATT3|AKCp|GR1348941",
    r"gl(?:pat|dt|rt|ptt|cbt|ffct|ft|imt|agent|oas|soat)-|pypi-AgE",
    # Clouds and infrastructure
    r"AIza|GOCSPX-|ya29\.|AQVN|LTAI|AGE-SECRET-KEY-1|hv[sbr]\.|dp\.(?:pt|st|sa)\.|dt0c01\.|sha256~",
    r"(?:do[opr]_v1|pscale_(?:tkn|oauth|pw)|fo1|glsa|pnu|sntryu|sb_secret|sbp|sm_[aps]at)_",
    r"(?:dnkey|tk-us|tskey|NRAK|NRII|NRJS|PMAK|p8e|HRKU)-",
    # Payments and commerce
    r"(?:[sr]k_(?:live|test|prod)|whsec|shp(?:at|ca|pa|ss)|(?:duffel|shippo)_(?:live|test))_",
    r"sq0(?:atp|csp)-|FLWSECK(?:_TEST)?-|EZ[AT]K|access-(?:sandbox|development|production)-",
    # Messaging and other services
    r"(?:xox[abeoprs]|xoxe\.xox[bp]|xapp|xkeysib|fio-u|s-s4t2(?:ud|af))-|(?:lin_api|ntn|rdme|tfp)_",
)
# Prefixes that ordinary text has too, so the whole shape must match.
_SHAPES = (
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b",  # AWS
    r"[\w~.]{3}\dQ~[\w~.-]{30,}[\w~-]",  # Microsoft Entra
    r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w.-]*[\w-]",  # JSON web tokens
    r"(?:ops_eyJ|sntrys_eyJ|eyJrIjoi|glc_|fm2_|fm1[ar]_|ZXlKaGJHY2lPaU)[\w+/=]{24,}",  # Base64
    r"SG\.[\w-]{16,}\.[\w-]{16,}",  # SendGrid
    r"(?:SK|key-|dapi|pul-)[0-9a-f]{32,}(?:-\d\b)?",  # Twilio, Mailgun, Databricks, Pulumi
    r"[0-9a-f]{32}-us\d\d?\b",  # Mailchimp
    r"v1\.0-[0-9a-f]{24}-[0-9a-f]{24,}",  # Cloudflare
    r"[A-Za-z0-9]{14}\.atlasv1\.[\w=-]{24,}",  # Terraform
    r"[ps]at\.[\w-]{22}\.[A-Za-z0-9]{24}\.\w{20,}",  # Harness
    r"ico-[A-Za-z0-9]{32}\b|API-[A-Z0-9]{26}\b",  # Infracost, Octopus Deploy
    r"EAA[ACM][A-Za-z0-9][\w-]{55,}|sl\.[\w.-]{64,}[\w-]",  # Facebook and Square, Dropbox
    r"\d{8,10}:AA[\w-]{33}",  # Telegram
)
ISSUED = "|".join([rf"(?:{'|'.join(_PREFIXES)})[\w-]{{14,}}(?:\.[\w-]{{9,}})*", *_SHAPES])
WEBHOOK = (
    r"hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks"
    r"|webhook\.office\.com/webhookb2"
)
