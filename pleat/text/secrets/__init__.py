"""Takes secrets out of text: keys, tokens, passwords, seed phrases, cookies and card numbers.

A secret is known by its issuer's format or by what surrounds it, never by looking random: hashes,
ids and booking codes look random too. Time grows linearly with the text, whatever it holds.
"""

from pleat.text.secrets.redactor import REDACTED, Redactor, redact, secrets_in

__all__ = ["REDACTED", "Redactor", "redact", "secrets_in"]
