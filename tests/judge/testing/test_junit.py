from xml.etree import ElementTree

import pytest

from envkiln.judge.testing.junit import junit_xml
from envkiln.judge.testing.runner import CheckResult


@pytest.mark.parametrize("character", ["\x1b", "\0", "\udc80", "\uffff"], ids=ascii)
def test_what_xml_cannot_hold_is_left_out_of_every_field(character):
    text = f"<é{character}&>"
    [suite] = ElementTree.fromstring(junit_xml([CheckResult(text, "linux/amd64", text, text, "failed", text, 1.0)]))
    [[failure]] = [case] = suite
    assert (suite.get("name"), case.get("classname")) == ("<é&> linux/amd64", "<é&> linux/amd64 <é&>")
    assert case.get("name") == failure.get("message") == failure.text == "<é&>"
