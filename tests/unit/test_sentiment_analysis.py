import subprocess
import sys

import pytest
from textblob import TextBlob

from services.sentiment.analysis import MAX_CHARACTERS, Sentiment, analyse
from tests.support import ROOT


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("i love mcp", Sentiment(0.5, 0.6, "positive")),
        ("i hate java", Sentiment(-0.8, 0.9, "negative")),
        ("i really like python", Sentiment(0.2, 0.2, "positive")),
        ("MCP is the best", Sentiment(1.0, 0.3, "positive")),
        ("the table", Sentiment(0.0, 0.0, "neutral")),
        ("", Sentiment(0.0, 0.0, "neutral")),
    ],
)
def test_known_values(text, expected):
    assert analyse(text) == expected


@pytest.mark.parametrize(
    "text", ["Not very good!", "Ça va: great 😀\r\nbut slow :(", "good, bad, nice", "It isn't bad."]
)
def test_the_shortcut_to_the_lexicon_agrees_with_textblob(text):
    result = analyse(text)
    assert [result.polarity, result.subjectivity] == [round(value, 2) for value in TextBlob(text).sentiment]


def test_a_polarity_that_rounds_to_zero_is_neutral_and_has_no_sign():
    text = "bad " + "actual " * 200
    assert -0.005 < TextBlob(text).polarity < 0
    assert (repr(analyse(text).polarity), analyse(text).assessment) == ("0.0", "neutral")


def test_the_size_limit():
    assert analyse("!" * MAX_CHARACTERS).assessment == "neutral"
    with pytest.raises(ValueError, match="20001 characters, and the limit is 20000"):
        analyse("!" * (MAX_CHARACTERS + 1))


def test_the_lexicon_is_loaded_before_any_caller_can_race_for_it():
    script = "from services.sentiment.analysis import score; print(dict.__contains__(score, 'terribly'))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).strip() == "True"


def test_the_analysis_loads_no_nltk_and_leaves_textblob_whole():
    code = (
        "import sys; from services.sentiment.analysis import analyse"
        "\nprint(analyse('good').polarity, 'nltk' in sys.modules)"
        "\nfrom textblob import TextBlob; print(TextBlob('good').polarity)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split() == ["0.7", "False", "0.7"]
