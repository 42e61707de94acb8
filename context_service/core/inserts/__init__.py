"""The text that Pleat adds to a prompt. A new kind is a new file, and a name in this list."""

from context_service.core.inserts.details import Details
from context_service.core.inserts.excerpts import Excerpts
from context_service.core.inserts.facts import Facts
from context_service.core.inserts.insert import Insert
from context_service.core.inserts.recall import History, Recall, Reminder
from context_service.core.inserts.summary import SummaryText

# In the order in which they are sent, and given room.
INSERTS: tuple[type[Insert], ...] = (
    Facts,
    SummaryText,
    Details,
    History,
    Excerpts,
    Recall,
    Reminder,
)
