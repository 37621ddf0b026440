"""Summarizes by picking sentences, with SumBasic's method: prefer frequent words, then discount those already used."""

import re
from collections import Counter
from typing import Literal

Style = Literal["concise", "detailed", "bullet_points"]

MOST_SENTENCES: dict[Style, int] = {"concise": 2, "detailed": 20, "bullet_points": 7}

# Words that say nothing of the subject, and much of the language.
_COMMON_WORDS = {
    "English": "a about also an and are as at be been but by can did do for from had has have he her his i if in is "
    "it its my no not of on or our she so than that the their them there they this to was we were what when which "
    "who will with would you your",
    "French": "à au aux avec ce cette d dans de des du elle en est et il ils je l la le les mais ne nous on ou par "
    "pas pour qu que qui se sont sur un une vous",
    "German": "als auch auf aus bei das dem den der des die ein eine einen er es für hat ich im in ist mit nicht "
    "sich sie sind und von war wir wird zu",
    "Portuguese": "a ao as com como da das de do dos e é em foi mais mas na não no o os para por que se são um uma",
    "Spanish": "a al como con de del el en es fue la las lo los más no para pero por que se son su un una y",
}
_STOP_WORDS = {language: frozenset(words.split()) for language, words in _COMMON_WORDS.items()}
_CODES = {"en": "English", "fr": "French", "de": "German", "pt": "Portuguese", "es": "Spanish"}

_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_IDEOGRAPHS}]|[^\W_{_IDEOGRAPHS}]+")
_PARAGRAPH_BREAK = re.compile(r"\n\n|^(?:[-*•]|#{1,6}|\d{1,3}[.)]) ", re.MULTILINE)
_SENTENCE_END = re.compile(r"[.!?…][\"'”’)]? |[。！？]")
_ABBREVIATION = re.compile(r"\b(?:Mr|Mrs|Ms|Dr|Prof|St|vs|e\.g|i\.e|[A-Z])\. $")


def extract(text: str, max_length: int, style: Style) -> str:
    """The text's most telling sentences, in their own order, within `max_length` characters."""
    prefix, separator = ("- ", "\n") if style == "bullet_points" else ("", " ")
    ignored = _STOP_WORDS.get(language_of(text) or "", frozenset())
    sentences = list(dict.fromkeys(split_sentences(text))) or [text.strip()]
    words = [sorted(set(_words(sentence)) - ignored) for sentence in sentences]
    counts = Counter(word for sentence in words for word in sentence)
    weights = {word: count / len(sentences) for word, count in counts.items()}

    def score(index: int) -> float:
        # The square root favours neither the longest sentence, as a sum would, nor a fragment, as a mean would.
        return float(sum(weights[word] for word in words[index]) / (len(words[index]) + 1) ** 0.5)

    chosen: list[int] = []
    room = max_length + len(separator)
    for _ in range(MOST_SENTENCES[style]):
        longest = room - len(prefix + separator)
        fitting = [index for index, sentence in enumerate(sentences) if len(sentence) <= longest]
        best = max((index for index in fitting if index not in chosen and words[index]), key=score, default=None)
        if best is None:
            break
        chosen.append(best)
        room -= len(prefix + sentences[best] + separator)
        for word in words[best]:
            weights[word] /= 2
    if not chosen:
        return shorten(prefix + sentences[max(range(len(sentences)), key=score)], max_length)
    return separator.join(prefix + sentences[index] for index in sorted(chosen))


def split_sentences(text: str) -> list[str]:
    sentences = []
    for paragraph in _PARAGRAPH_BREAK.split("\n".join(" ".join(line.split()) for line in text.splitlines())):
        paragraph = " ".join(paragraph.split())
        start = 0
        for found in _SENTENCE_END.finditer(paragraph):
            end = found.end()
            if not (paragraph[end : end + 1].islower() or _ABBREVIATION.search(paragraph, max(0, end - 8), end)):
                sentences.append(paragraph[start:end].strip())
                start = end
        sentences.append(paragraph[start:])
    return [sentence for sentence in sentences if sentence]


def shorten(text: str, max_length: int) -> str:
    """Cut at a word's end where there is one near, and mark the cut."""
    if len(text) <= max_length:
        return text
    last_space = text.rfind(" ", max_length // 2, max_length)
    return text[: last_space if last_space > 0 else max_length - 1].rstrip(" ,;:") + "…"


def language_of(text: str) -> str | None:
    """The known language whose common words the text uses most, or None if it uses too few of any."""
    words = Counter(_words(text))
    hits = {language: sum(words[word] for word in common) for language, common in _STOP_WORDS.items()}
    language = max(hits, key=hits.__getitem__)
    return language if hits[language] * 10 > words.total() else None


def is_written_in(text: str, language: str) -> bool:
    """`language` is an English name or a code such as pt-BR. ASCII text with no sign of another is English."""
    name = _CODES.get(language.lower().partition("-")[0], language.capitalize())
    return name == (language_of(text) or ("English" if text.isascii() else None))


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())
