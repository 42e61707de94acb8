"""The words that the distill service's transcript still imports."""

from pleat.text.secrets.words import PASSWORD, PIN

__all__ = ["PASSWORD", "PIN"]
