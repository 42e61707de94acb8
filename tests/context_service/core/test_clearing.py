from datetime import UTC, datetime

from context_service.core.clearing import ClearMarker
from context_service.core.notes import Notes
from context_service.core.transcript import Outline, Transcript
from tests.support.chats import assistant, conversation, system, tool_rounds, turns, user

CLEARED = turns(4, size=3)
NEW = [user("new"), assistant("reply"), user("newer")]


def transcript(messages):
    given = conversation(messages).messages
    return Transcript(given, Outline().extended(given, Notes()))


def cleared(messages=CLEARED, earlier=None):
    return ClearMarker.after(transcript(messages), datetime.now(UTC), earlier)


def visible(marker, messages):
    return messages[marker.hides(transcript(messages)) :]


def test_no_edit_in_place_brings_a_message_back():
    for position, message in enumerate(CLEARED):
        edited = [*CLEARED, *NEW]
        edited[position] = {**message, "content": "edited"}
        assert visible(cleared(), edited) == NEW


def test_an_insertion_pushes_no_cleared_message_past_the_marker():
    assert visible(cleared(), [*turns(1, start=9), *CLEARED, *NEW]) == NEW


def test_system_messages_do_not_move_the_marker():
    messages = [system("one"), system("two"), *CLEARED, *NEW]
    assert cleared().hides(transcript(messages)) == len(CLEARED)


def test_a_branch_from_behind_the_marker_remembers_its_own_turns():
    branch = [*CLEARED[:2], user("instead")]
    marker = cleared().following(transcript(branch))
    assert visible(marker, branch) == [user("instead")]
    longer = [*branch, assistant("fine"), *turns(5, start=20)]
    assert visible(marker, longer) == longer[2:]
    assert visible(marker, [*CLEARED, *NEW]) == NEW


def test_cleared_messages_that_return_after_a_branch_stay_hidden():
    branch = [*CLEARED[:2], user("instead")]
    marker = cleared().following(transcript(branch))
    assert visible(marker, [*branch, *CLEARED[3:], *NEW]) == NEW


def test_clearing_a_short_branch_keeps_the_long_one_cleared():
    branch = [*CLEARED[:2], user("instead"), assistant("fine")]
    marker = cleared(branch, earlier=cleared())
    assert visible(marker, [*branch, *NEW]) == NEW
    assert visible(marker, [*CLEARED, *NEW]) == NEW


def test_a_new_chat_that_repeats_a_stock_line_or_a_call_by_chance_is_not_hidden():
    marker = cleared([user("hi"), *tool_rounds(1), assistant("A plan"), user("ok"), *CLEARED])
    marker = marker.following(transcript([user("2+2?")]))
    fresh = [user("2+2?"), *tool_rounds(1), assistant("4"), user("ok"), *NEW[1:]]
    assert visible(marker, fresh) == fresh
