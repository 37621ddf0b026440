"""libyaml is only a faster way to what ruamel.yaml would have read."""

import random
from pathlib import Path

import pytest

from tests.support import ROOT
from wirelab._util import yaml_file
from wirelab._util.errors import InputError
from wirelab._util.source import Source

PIECES = [
    *("a", "b: ", "k: ", "$.x", "1", "1e3", "no", "~", ".", "é", "😀", "http://h?x=1", "${v}", "<<: ", "\\", "\\/"),
    *(
        ": ",
        ":",
        " ",
        "  ",
        "\n",
        "\n",
        "\n  ",
        "\n- ",
        "- ",
        "-",
        "{",
        "}",
        "[",
        "]",
        ", ",
        ",",
        "?",
        "? ",
        "#",
        " # c",
    ),
    *('"', "'", '"q"', "'s'", "\\ud83d\\ude00", "|", ">", "|-\n  ", ">\n  ", "|2\n   ", "&x ", "*x", "&", "*", "!"),
    *(
        "!!str ",
        "%",
        "@",
        "`",
        "---",
        "...",
        "%YAML 1.1\n---\n",
        "\r\n",
        "\r",
        "\t",
        "\x85",
        "\u2028",
        "\ufeff",
        "\xa0",
    ),
]
AROUND = ["%s", "k: %s\nz: 1\n", "k: {%s}", "k: [%s]", "k: {a: %s}\n", "- k: |\n    a\n%s", 'k: "%s"', "a: &x 1\nk: %s"]


def read(parse, text):
    source = Source(Path("file.yaml"))
    source.take_text(text)
    try:
        parse(text, source)
    except InputError as error:
        return str(error)
    # An empty value has no place of its own, and the parsers give it different ones.
    return repr(source.data), {where: line for where, line in source.lines.items() if isinstance([0, *where][-1], str)}


def disagreements(texts):
    both = ((text, read(yaml_file.parse_yaml, text), read(yaml_file.parse_with_ruamel, text)) for text in texts)
    # libyaml also takes a few legal forms, such as ["a":"b"], which ruamel.yaml does not.
    return [one for one in both if one[1] != one[2] and not (isinstance(one[1], tuple) and "not valid YAML" in one[2])]


def generated(seed, count):
    pick = random.Random(seed)
    return [pick.choice(AROUND) % "".join(pick.choices(PIECES, k=pick.randint(1, 6))) for _ in range(count)]


def test_generated_texts_read_alike():
    assert not disagreements(generated(seed=1, count=600))


@pytest.mark.parametrize("text", ["k: [&a: ]", "k: [&a: 1, *a: ]", "k: a\x85b", 'k: "\\ud83d\\ude00"', "k: [a:b, c?]"])
def test_texts_that_the_two_versions_of_yaml_read_differently(text):
    assert not disagreements([text])


def test_the_files_of_the_demo_lab_need_only_libyaml(monkeypatch):
    monkeypatch.delattr(yaml_file, "parse_with_ruamel")
    for path in [ROOT / "lab.yaml", *(ROOT / "scenarios" / "sentiment").glob("*.yaml")]:
        assert yaml_file.read_yaml(path).data
