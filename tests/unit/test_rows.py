"""Files of rows, as people and spreadsheets save them."""

import sys

import pytest

from wirelab._util import limits
from wirelab._util.errors import InputError
from wirelab.program.rows import read_rows

CLEAN = [
    {"name": "Zoë; A, B", "zip": "0123", "price": 1.5, "paid": True},
    {"name": "${x}", "zip": "4567", "price": 12, "paid": None},
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'name,zip,price,paid\n"Zoë; A, B",0123,1.5,true\n${x},4567,12,'.encode()),
        ("a.CSV", '\ufeffname;zip;price;paid;\r\n;;;;\r\n"Zoë; A, B";0123;1,50;TRUE;\r\n\r\n${x};4567;12;;\r\n'.encode()),  # noqa: E501
        ("a.csv", 'sep=;\rname; zip; price; paid\r"Zoë; A, B"; 0123; 1,5E+00; True\r${x}; 4567; 12;\r'.encode()),
        ("a.tsv", "name\tzip\tprice\tpaid\nZoë; A, B\t0123\t1.5\ttrue\n${x}\t4567\t12\t\n".encode("utf-16")),
        ("a.json", b'[\n\t{"name":"Zo\\u00eb; A, B","zip":"0123","price":1.5,"paid":true},{"name":"${x}","zip":"4567","price":12,"paid":null}]'),  # noqa: E501
        ("a.yaml", "- {name: 'Zoë; A, B', zip: '0123', price: 1.5, paid: true}\n- {name: '${x}', zip: '4567', price: 12, paid: }".encode()),  # noqa: E501
    ],
    ids=["clean", "excel", "typed", "unicode-text", "json", "yaml"],
)  # fmt: skip
def test_every_form_gives_the_same_rows(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert repr([row.render({}) for row in read_rows(tmp_path / name)]) == repr(CLEAN)


def test_a_column_can_be_kept_as_text(tmp_path):
    (tmp_path / "a.csv").write_text("version:text,card,host\n1.10,4111111111111111,192.168.100.200\n")
    assert read_rows(tmp_path / "a.csv")[0].cells == {
        "version": "1.10",
        "card": "4111111111111111",
        "host": "192.168.100.200",
    }


@pytest.mark.parametrize(
    "rows", ["add,1\nsub,2\nsum,4", "min,1\nmax,2\nsum,3", "min,0\nmax,0\nsum,0", "a,2\nb,3\nc,5", "Total,3\na,1\nb,2"]
)
def test_a_row_that_is_only_like_a_footer_is_a_row(tmp_path, rows):
    (tmp_path / "a.csv").write_text(f"name,number\n{rows}\n")
    assert len(read_rows(tmp_path / "a.csv")) == 3


@pytest.mark.parametrize(
    ("name", "text", "line", "cause"),
    [
        ("a.csv", 'a,b\n"1\n2",2\n\n3\n', 5, "has 1 cell"),
        ("a.csv", "a,b\n1,2,3\n", 2, "has 3 cells"),
        ("a.csv", "a,a\n1,2\n", 1, "a name of its own"),
        ("a.csv", 'a,b\n1,2\n"3,4\n5,6\n', 3, "not valid CSV"),
        ("a.csv", "a\n1\n#DIV/0!\n", 3, "a spreadsheet's error"),
        ("a.csv", "name;price\nAnn;0,1\nBo;0,2\n\nTotal;0,3\n", 5, "adds up those above it"),
        ("a.csv", "a,b\n", 1, "no rows"),
        ("a.csv", "a\n1\nn/a\n", 3, "stands among numbers"),
        ("a.csv", "a;b\n1;2\n1.234;2\n", 3, "more than one way"),
        ("a.csv", 'a,b\n"1,234",2\n', 2, "more than one way"),
        ("a.json", '[\n{"a": 1},\n\n2]', 4, "must be a mapping"),
        ("a.json", '[\n{"a": 1, "a": 2}]', 2, "a key twice"),
        ("a.json", '[\n{"a": 1}\n{"a": 2}]', 3, "not valid JSON"),
        ("a.json", '[\n{"a": 1},\n]', 2 if sys.version_info >= (3, 13) else 3, "not valid JSON"),
        ("a.yaml", "a: 1", 1, "a list of rows"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, name, text, line, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"(?s){cause}.*{name}:{line}"):
        read_rows(tmp_path / name)


def test_empty_text_and_spaces_are_data(tmp_path):
    (tmp_path / "a.csv").write_text('text\n""\n" "\n\n  lead\n')
    (tmp_path / "b.csv").write_text('a,b\nx,  lead\n,\n"",""\n')
    assert [row.cells["text"] for row in read_rows(tmp_path / "a.csv")] == ["", " ", "  lead"]
    assert [row.cells["b"] for row in read_rows(tmp_path / "b.csv")] == ["  lead", ""]


def test_a_cell_past_the_limit_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("a\n" + "x" * limits.CELL_CHARACTERS)
    assert len(read_rows(tmp_path / "a.csv")) == 1
    (tmp_path / "a.csv").write_text("a\nx" + "x" * limits.CELL_CHARACTERS)
    with pytest.raises(InputError, match="limit of 131,072 characters"):
        read_rows(tmp_path / "a.csv")
