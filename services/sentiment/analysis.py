"""Scores a text with TextBlob's lexicon."""

from dataclasses import dataclass
from typing import Literal

from textblob.en import sentiment as score  # type: ignore[import-untyped]

# TextBlob's time grows with the square of a run of punctuation, and other callers wait meanwhile.
MAX_CHARACTERS = 20_000

# The lexicon loads on first use, and threads that meet it half loaded get wrong scores.
score("good")


@dataclass(frozen=True)
class Sentiment:
    """Polarity runs from -1 (negative) to 1 (positive), subjectivity from 0 (fact) to 1 (opinion)."""

    polarity: float
    subjectivity: float
    assessment: Literal["positive", "negative", "neutral"]


def analyse(text: str) -> Sentiment:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"text has {len(text)} characters, and the limit is {MAX_CHARACTERS}")
    # Adding zero turns the -0.0 that rounding can leave into 0.0.
    polarity, subjectivity = (round(value, 2) + 0.0 for value in score(text))
    return Sentiment(polarity, subjectivity, "positive" if polarity > 0 else "negative" if polarity < 0 else "neutral")
