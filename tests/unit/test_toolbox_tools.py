"""The toolbox's calculator, sample weather and extractive summaries, as plain functions."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.server.mcpserver.exceptions import ToolError

from services.toolbox.tools._extractive import extract, language_of, shorten, split_sentences
from services.toolbox.tools.calculator import calculator
from services.toolbox.tools.get_weather import get_weather
from services.toolbox.tools.summarize import summarize
from tests.support.demo_process import NO_KEYS

BEES = (
    "My uncle likes jazz. Bees carry pollen between flowers. "
    "Flowers feed the bees with nectar, and bees turn the nectar into honey. "
    "It rained on Tuesday. Honey keeps the hive alive in winter."
)
FRENCH = "Les abeilles font du miel. Le miel nourrit les abeilles dans la ruche. Il pleut."


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for name in NO_KEYS:
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("x", "operation", "y", "wanted"),
    [
        (10, "add", 5, 15),
        (10.0, "subtract", 12.0, -2),
        (0.1, "add", 0.2, 0.3),
        (1.1, "multiply", 3, 3.3),
        (10, "divide", 4, 2.5),
        (1, "divide", 3, 1 / 3),
        (2**53, "add", 1, 2**53 + 1),
        (1e200, "multiply", 10, 1e201),
        (-0.0, "multiply", 5, 0),
    ],
)
def test_calculator(x, operation, y, wanted):
    assert repr(asyncio.run(calculator(x, y, operation))) == repr(wanted)


@pytest.mark.parametrize(
    ("x", "operation", "y", "message"),
    [
        (1, "divide", 0, "cannot divide by zero"),
        (1e308, "multiply", 10, "too large"),
        (float("nan"), "add", 1, "finite"),
        (1, "add", 10**400, "finite"),
    ],
)
def test_calculator_errors(x, operation, y, message):
    with pytest.raises(ToolError, match=message):
        asyncio.run(calculator(x, y, operation))


def test_sample_weather_says_what_it_is():
    assert asyncio.run(get_weather(" lisbon, pt")).model_dump() == {
        "location": "Lisbon, PT",
        "units": "metric",
        "temperature": 21,
        "conditions": "clear sky",
        "humidity": 55,
        "wind_speed": 4,
        "forecast": [],
        "source": "sample data",
    }


def test_sample_weather_in_imperial_units_with_a_forecast():
    weather = asyncio.run(get_weather("London", "imperial", include_forecast=True))
    assert (weather.temperature, weather.wind_speed) == (53.6, 12.3)
    assert [(day.day, day.low, day.high) for day in weather.forecast] == [
        (1, 46.4, 55.4),
        (2, 44.6, 53.6),
        (3, 42.8, 57.2),
    ]


@pytest.mark.parametrize(("location", "message"), [("Paris, US", "no sample data for Paris, US"), (" ", "empty")])
def test_no_weather_is_made_up_for_other_places(location, message):
    with pytest.raises(ToolError, match=message):
        asyncio.run(get_weather(location))


def test_a_concise_summary_leaves_out_what_is_off_the_subject():
    assert extract(BEES, 500, "concise") == (
        "Bees carry pollen between flowers. Flowers feed the bees with nectar, and bees turn the nectar into honey."
    )


def test_a_detailed_summary_fills_the_room_in_the_texts_order():
    assert extract(BEES, 145, "detailed") == (
        "Bees carry pollen between flowers. Flowers feed the bees with nectar, and bees turn the nectar into honey. "
        "Honey keeps the hive alive in winter."
    )


def test_bullet_points():
    assert extract(BEES, 115, "bullet_points") == (
        "- Bees carry pollen between flowers.\n"
        "- Flowers feed the bees with nectar, and bees turn the nectar into honey."
    )


def test_a_sentence_that_does_not_fit_is_cut_at_a_word():
    assert extract("Bees carry pollen between many kinds of flowers.", 20, "concise") == "Bees carry pollen…"
    assert shorten("x" * 30, 20) == "x" * 19 + "…"


def test_sentences():
    text = "# Title\r\n\r\nDr. J. Smith paid 3.5 euros, e.g. in cash. Was it\r\nenough? “Yes.” Go!"
    text += "\n- one\n- two\n\n晴れ。雨。"
    assert split_sentences(text) == [
        "Title",
        "Dr. J. Smith paid 3.5 euros, e.g. in cash.",
        "Was it enough?",
        "“Yes.”",
        "Go!",
        "one",
        "two",
        "晴れ。",
        "雨。",
    ]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.text(" \n.!-#Aabé。", min_size=1, max_size=200).filter(str.strip),
    st.integers(20, 60),
    st.sampled_from(["concise", "detailed", "bullet_points"]),
)
def test_a_summary_is_never_empty_or_too_long(text, max_length, style):
    assert 0 < len(extract(text, max_length, style)) <= max_length


def test_languages():
    assert [language_of(text) for text in (BEES, FRENCH, "晴れ。")] == ["English", "French", None]


@pytest.mark.parametrize(("text", "language"), [(BEES, ""), (BEES, "en-GB"), (BEES, "english"), (FRENCH, "fr")])
def test_the_texts_own_language_needs_no_llm(text, language):
    assert asyncio.run(summarize(text, language=language)).method == "extractive"


@pytest.mark.parametrize(("text", "language"), [(BEES, "French"), (FRENCH, "en"), ("晴れ。", "English")])
def test_another_language_is_refused(text, language):
    with pytest.raises(ToolError, match="translating needs an LLM"):
        asyncio.run(summarize(text, language=language))


def test_an_empty_text_is_refused():
    with pytest.raises(ToolError, match="text is empty"):
        asyncio.run(summarize(" \n"))
