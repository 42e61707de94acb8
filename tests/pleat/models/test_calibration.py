import pytest

from pleat.models.calibration import Calibration
from pleat.models.tokens import PLAIN, Size, Tally

ENGLISH = Tally({PLAIN: 1000})


def ratio(calibration, script=PLAIN, tenant=None):
    return pytest.approx(calibration.scale(tenant).weigh(Size(1000, script)) / 1000, rel=0.03)


@pytest.mark.parametrize("read", [800, 1600])
def test_one_reply_sets_the_ratio(read):
    calibration = Calibration()
    calibration.observe(ENGLISH, read)
    assert ratio(calibration) == read / 1000


def test_a_large_prompt_outweighs_a_small_one():
    calibration = Calibration()
    calibration.observe(Tally({PLAIN: 80}), 240)
    calibration.observe(Tally({PLAIN: 20_000}), 22_000)
    assert ratio(calibration) == 1.1


def test_another_script_and_images_leave_the_plain_ratio_alone():
    calibration = Calibration()
    calibration.observe(Tally({PLAIN: 100, "CJK": 1000}), 3100)
    calibration.observe(Tally({PLAIN: 1000}, opaque=1000), 9000)
    assert (ratio(calibration), ratio(calibration, "CJK")) == (1, 3)


def test_a_refusal_only_raises_the_ratio():
    calibration = Calibration()
    calibration.observe(ENGLISH, 1600, refused=True)
    calibration.observe(ENGLISH, 1100, refused=True)
    assert ratio(calibration) == 1.6


def test_a_truncated_prompt_teaches_nothing():
    calibration = Calibration()
    assert calibration.truncated(ENGLISH, 360)
    calibration.observe(ENGLISH, 360)
    assert ratio(calibration) == 1


@pytest.mark.parametrize("sent", [Tally({"DEVANAGARI": 1000}), Tally({PLAIN: 1000}, tools=700)])
def test_a_better_tokenizer_or_unread_tools_are_no_truncation(sent):
    assert not Calibration().truncated(sent, 330)


def test_what_a_tenant_reports_holds_for_it_alone():
    calibration = Calibration()
    calibration.observe(ENGLISH, 2000, tenant="")
    assert [ratio(calibration, tenant=t) for t in ("", "other", None)] == [2, 1, 1]
