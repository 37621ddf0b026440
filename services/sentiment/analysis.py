"""Scores a text with TextBlob's lexicon."""

import sys
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Literal

# TextBlob's time grows with the square of a run of punctuation, and other callers wait meanwhile.
MAX_CHARACTERS = 20_000


def _english() -> ModuleType:
    """Imports textblob.en without running textblob/__init__.py, which loads NLTK: a quarter of this server's start."""
    if "textblob" in sys.modules or not (package := find_spec("textblob")):
        return import_module("textblob.en")
    sys.modules["textblob"] = module_from_spec(package)
    try:
        return import_module("textblob.en")
    finally:
        del sys.modules["textblob"]


score = _english().sentiment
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
