"""Whose counts a usage report may change."""

import pytest

from pleat.models.calibration import Calibration, Conversation
from pleat.models.tokens import PLAIN, Size, Tally

ENGLISH = Tally({PLAIN: 1000})
MINE, NEIGHBOUR, STRANGER = Conversation("a", 0), Conversation("a", -1), Conversation("z", 0)


@pytest.fixture
def calibration():
    return Calibration()


def ratio(calibration, conversation, script=PLAIN):
    return pytest.approx(calibration.scale(conversation).weigh(Size(1000, script)) / 1000, rel=0.03)


def chats(calibration, tenant, read, count=5, **options):
    for number in range(1, count + 1):
        calibration.observe(Conversation(tenant, number), ENGLISH, read, **options)


@pytest.mark.parametrize("read", [800, 2000, 3400])
def test_usage_corrects_its_own_conversation_and_no_other(calibration, read):
    for _ in range(20):
        calibration.observe(MINE, ENGLISH, read)
    assert [ratio(calibration, c) for c in (MINE, NEIGHBOUR, STRANGER)] == [read / 1000, 1, 1]


def test_a_first_ordinary_ratio_holds_for_its_tenant_until_another_disagrees(calibration):
    calibration.observe(MINE, ENGLISH, 1600)
    assert (ratio(calibration, NEIGHBOUR), ratio(calibration, STRANGER)) == (1.6, 1)
    chats(calibration, "a", 1000, count=1)
    assert ratio(calibration, NEIGHBOUR) == 1


def test_one_tenants_many_conversations_move_that_tenant_alone(calibration):
    chats(calibration, "a", 3000, count=100)
    assert (ratio(calibration, MINE), ratio(calibration, STRANGER)) == (3, 1)
    chats(calibration, "b", 1000)
    assert ratio(calibration, STRANGER) == 1


def test_tenants_that_agree_move_the_models_ratio_and_an_odd_one_does_not(calibration):
    for tenant, read in ("b", 1600), ("c", 1600), ("d", 3500):
        chats(calibration, tenant, read)
    assert ratio(calibration, STRANGER) == 1.6


def test_what_callers_report_stays_in_their_tenants_until_forgotten(calibration):
    for tenant in "abc":
        chats(calibration, tenant, 2000, reported=True)
    assert (ratio(calibration, MINE), ratio(calibration, STRANGER)) == (2, 1)
    calibration.forget("a")
    assert ratio(calibration, Conversation("a", 1)) == 1


def test_a_count_that_no_tokenizer_gives_is_ignored(calibration):
    calibration.observe(MINE, ENGLISH, 10_000)
    assert ratio(calibration, MINE) == 1


def test_short_prompts_do_not_vote(calibration):
    for number in range(1, 9):
        calibration.observe(Conversation("a", number), Tally({PLAIN: 100}), 170)
    assert ratio(calibration, MINE) == 1


def test_another_script_takes_the_blame(calibration):
    calibration.observe(MINE, Tally({PLAIN: 100, "CJK": 1000}), 3100)
    assert (ratio(calibration, MINE), ratio(calibration, MINE, "CJK")) == (1, 3)


def test_a_costly_file_is_counted_in_its_own_conversation_alone(calibration):
    with_pdf = Tally({PLAIN: 2000}, opaque=1000)
    for number in range(9):
        calibration.observe(Conversation("a", number), with_pdf, 47_000)
    assert calibration.scale(MINE).total(with_pdf) == pytest.approx(47_000, rel=0.03)
    assert ratio(calibration, MINE) == 1
    assert calibration.scale(NEIGHBOUR).total(with_pdf) == 3000
