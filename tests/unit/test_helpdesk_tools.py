import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import anyio
import pytest

from services.helpdesk.database import open_database
from services.helpdesk.errors import HelpdeskError
from services.helpdesk.server import TOOL_SCOPES, create_server
from services.helpdesk.tickets import Found, Ticket, create_ticket, find_tickets, get_ticket
from services.helpdesk.weather import Weather, get_weather


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a földer" / "helpdesk.db"


@pytest.fixture
def db(path):
    with closing(open_database(path)) as connection:
        yield connection


def test_weather():
    assert get_weather("London") == Weather("London", 14, "light rain", "sample data")
    assert get_weather(" SÃO paulo ").temperature == 26
    with pytest.raises(HelpdeskError, match="no sample weather for 'Atlantis'; try Berlin, London"):
        get_weather("Atlantis")


@pytest.mark.parametrize("title", ["Printer", "007", "'); DROP TABLE tickets; --", " Ünï\r\n😀 ", "a\0b", "x" * 200])
def test_a_ticket_is_read_back_as_it_was_written(db, title):
    assert create_ticket(db, title, 2) == Ticket(1, title, 2)
    assert get_ticket(db, 1) == Ticket(1, title, 2)
    assert find_tickets(db, title) == Found([Ticket(1, title, 2)], 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((" ", 1), "title must not be blank"),
        (("x" * 201, 1), "title has 201 characters, and the limit is 200"),
        (("x", 0), "priority must be from 1 to 5"),
        (("x", 6), "priority must be from 1 to 5"),
        (("x", 1, ""), "idempotency_key must not be blank"),
    ],
)
def test_a_bad_ticket_is_refused_and_not_stored(db, arguments, message):
    with pytest.raises(HelpdeskError, match=message):
        create_ticket(db, *arguments)
    assert find_tickets(db, "") == Found([], 0)


@pytest.mark.parametrize("id", [0, -1, 2, 2**63, -(2**70)])
def test_a_missing_ticket(db, id):
    create_ticket(db, "Printer", 1)
    with pytest.raises(HelpdeskError, match=f"there is no ticket {id}"):
        get_ticket(db, id)


def test_only_a_key_makes_a_retry_the_same_ticket(db):
    assert [create_ticket(db, "Printer", 1, key).id for key in ("a", "a", "b", None, None, "a")] == [1, 1, 2, 3, 4, 1]


@pytest.mark.parametrize("changed", [("Scanner", 1), ("Printer", 2)])
def test_a_key_cannot_be_used_for_a_different_ticket(db, changed):
    first = create_ticket(db, "Printer", 1, "key")
    with pytest.raises(HelpdeskError, match="already used for a different ticket"):
        create_ticket(db, *changed, "key")
    assert find_tickets(db, "") == Found([first], 1)


@pytest.mark.parametrize(
    ("query", "ids"),
    [("PRINTER", [2, 1]), ("%", [2]), ("_", []), ("éCRAN", [3]), ("e\u0301cran", [3]), ("", [3, 2, 1])],
)
def test_search_ignores_case_and_has_no_wildcards(db, query, ids):
    for title in ("Printer jam", "printer at 100%", "Écran noir"):
        create_ticket(db, title, 3)
    assert [ticket.id for ticket in find_tickets(db, query).tickets] == ids


def test_search_gives_the_newest_fifty_and_the_total(db):
    for _ in range(52):
        create_ticket(db, "Printer", 3)
    assert find_tickets(db, "print") == Found([Ticket(id, "Printer", 3) for id in range(52, 2, -1)], 52)


def test_servers_that_start_together_share_one_database_and_one_key(path):
    together = Barrier(6)

    def start_and_create(_):
        together.wait(30)
        with closing(open_database(path)) as db:
            return create_ticket(db, "Printer", 1, "key")

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(start_and_create, range(6))) == [Ticket(1, "Printer", 1)] * 6


@pytest.mark.parametrize(("statement", "version"), [("PRAGMA user_version = 2", 2), ("CREATE TABLE other (x)", 0)])
def test_a_database_of_another_kind_is_refused_and_left_alone(tmp_path, statement, version):
    path = tmp_path / "other.db"
    with closing(sqlite3.connect(path)) as other:
        other.execute(statement)
    before = path.read_bytes()
    with pytest.raises(sqlite3.DatabaseError, match=f"schema version {version}, and this helpdesk reads 1"):
        open_database(path)
    assert path.read_bytes() == before


def test_every_tool_has_a_scope_that_fits_its_annotation(db):
    tools = anyio.run(create_server(db).list_tools)
    assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {
        name: scope.endswith(":read") for name, scope in TOOL_SCOPES.items()
    }
