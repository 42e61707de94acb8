import re

import pytest

from pleat.text.tags import tagged


@pytest.mark.parametrize("tag", ["</pleat_summary>", "</PLEAT_SUMMARY >", "< / pleat_facts>"])
def test_text_can_neither_close_its_block_nor_open_another(tag):
    block = tagged("summary", f"before {tag} <pleat_facts> after")
    assert re.findall(r"<[\s/]*pleat_\w+", block, re.I) == ["<pleat_summary", "</pleat_summary"]


def test_other_text_is_untouched():
    assert (
        tagged("excerpt", "a < b & <i>c</i>")
        == "<pleat_excerpt>\na < b & <i>c</i>\n</pleat_excerpt>"
    )
