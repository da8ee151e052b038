import pytest

from mcptrust.text.sentences import split_sentences


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("Adds. Really? Yes!", ["Adds.", "Really?", "Yes!"]),
        ("Reads a.txt, e.g. from v1.2 etc. and more", ["Reads a.txt, e.g. from v1.2 etc. and more"]),
        ('Say "no." Then stop.', ['Say "no."', "Then stop."]),
        ("A wrapped\r\n  line,\nStill one.", ["A wrapped\r\n  line,\nStill one."]),
        ("# Title\r\n\r\ntext\n- one\n- two", ["# Title", "text", "- one", "- two"]),
        ("Args:\n  path (str): where\n  mode: how", ["Args:", "path (str): where", "mode: how"]),
        ("加法。返回和。", ["加法。", "返回和。"]),
        (" \n\n ", []),
    ],
)
def test_sentences(text, sentences):
    assert split_sentences(text) == sentences
