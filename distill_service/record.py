"""What one call did. Its response, its metrics and its log line all come from this."""

from collections import Counter
from dataclasses import dataclass, field

WITHHELD_REASONS = ("no_evidence", "secret", "known", "refused_before")
CHECK_RESULTS = ("confirmed", "doubted", "repeated", "failed", "skipped")


@dataclass
class Record:
    model: str
    answers: int = 0  # Usable ones.
    proposed: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    withheld: Counter[str] = field(default_factory=Counter)
    unusable: Counter[str] = field(default_factory=Counter)
    checks: Counter[str] = field(default_factory=Counter)
