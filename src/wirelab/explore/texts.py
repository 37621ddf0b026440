"""The kinds of text that an argument can hold: how each is recognised, and its plain and its awkward values.

`@@` stands for a mark. Hosts, addresses and telephone numbers are reserved ones. These are values that people and
models really send, and none is an attack. Each list has the likeliest to show a bug first.
"""

import re
from dataclasses import dataclass
from typing import Any

from wirelab.explore.operations import terms

ID_WORDS = {"id", "uuid", "guid", "key", "handle", "slug", "sku", "code", "number", "ref", "token", "isbn"}


@dataclass(frozen=True, eq=False)
class Kind:
    names: str = ""  # the last word of an argument's name, or its `format`
    described: str = ""  # a pattern for its description
    plain: tuple[str, ...] = ("@@",)
    awkward: tuple[str, ...] = ()
    closed: bool = False  # other text could do harm here, so none is sent


TEXT = Kind(
    awkward=(
        *("", " ", "@@ é漢😀", "@@ O'Brien", "@@ (a", "@@ Two Words", '@@ "quoted"', "@@\nsecond line", "@@ 100%"),
        *(
            "@@/b",
            "@@, b; c",
            "@@ {x} {",
            "@@\\",
            "@@ $1 $$ $&",
            "0",
            " @@ ",
            "?!",
            "@@ [a",
            "@@" + " long text" * 30,
            "a",
            "漢字",
        ),
        *("@@ a&b=c#d?e", "@@ <b>", "c++", "*", "@@: a|b", "@@%20%s", "@@.v1.2", "@@_a-b", "@@\r\n\tb", "\n", "😀"),
        *("007", "-1", "1.5", "null", "true", "[]", "constructor", "İß", "e\u0301", "@@\u2028\u00a0"),
        *("a a a", "one. Two! three?", "@@" + " lorem ipsum" * 500, "@@\x00"),
    )
)
IDENTIFIER = Kind(
    " ".join(sorted(ID_WORDS - {"uuid", "guid"})),
    awkward=("@@", "", "0", "999999", "-1", " ", "@@ é漢😀", "@@ O'Brien", "@@ Aa", "@@/b", "1.5", "constructor"),
)
NUMERIC = Kind(
    "count limit amount price quantity day year size page offset age total max min n",
    r"\b(how many|number of|integer|numeric)\b",
    ("3",),
    ("0", "-1", "1.5", "1000", "1,000", "1e3", " 3 ", "007", "3 days", "٣"),
)
PATH = Kind(
    "path file filename filepath pathname dir directory folder cwd root workdir file-path directory-path",
    r"\b(path (to|of)|file ?path|file ?name|(absolute|relative) path|directory)\b",
    plain=(),
    # The last part of a path; the folder is the sandbox's.
    awkward=(
        *("@@.txt", "@@", "@@ two words.txt", "@@-é漢.txt", "@@/inner/a.txt", "@@.tar.gz", ".@@", "@@.TXT", "@@/"),
        *("@@'s (1).txt", "@@%20#.txt", "@@" + "x" * 300),
    ),
    closed=True,
)
URL = Kind(
    "uri url link href endpoint webhook website uri-reference iri",
    r"\burl\b",
    ("https://example.invalid/@@",),
    (
        *("", "example.invalid", "https://example.invalid", "https://example.invalid:8443/a%20b?x=1&x=2&y#top"),
        *("not a url", "https://", "HTTP://EXAMPLE.INVALID/é", "https://[2001:db8::1]/", "https://example.invalid:x/"),
        *("https://user@example.invalid/a/", "mailto:a@example.invalid"),
    ),
    closed=True,
)
HOST = Kind(
    "host hostname domain server",
    r"\bhost ?name\b",
    ("example.invalid",),
    ("A.B.EXAMPLE.INVALID", "example.invalid.", "example.invalid:8443", "é.example.invalid", "192.0.2.1"),
    closed=True,
)
ADDRESS = Kind(
    "ip ipv4 ipv6 cidr",
    r"\bip address\b",
    ("192.0.2.1", "2001:db8::1", "192.0.2.0/24"),
    ("2001:db8::1", "192.0.2.0/30", "192.0.2.255", "192.0.2.1/32", "192.0.2.256", "192.0.2.0/33"),
    closed=True,
)
EMAIL = Kind(
    "email mail cc bcc idn-email",
    r"\be-?mail address",
    ("@@@example.invalid",),
    (
        *("@@", "", "@@+tag@example.invalid", "@@.O'Brien@Sub.EXAMPLE.invalid", "Ann <@@@example.invalid>", "@@@"),
        *("é@@@example.invalid", "a@b@example.invalid"),
    ),
    closed=True,
)
PHONE = Kind("phone telephone mobile fax", "", ("+12025550100",), ("", "+1 (202) 555-0100", "555-0100", "@@"), True)
COMMAND = Kind("command cmd shell script argv", r"\bshell command\b", ("@@",), ("", " ", "@@ é"), closed=True)
SQL = Kind(
    "sql",
    r"\bsql\b|\bSELECT (query|statement)",
    ("SELECT 1", "CREATE TABLE @@ (id INTEGER, name TEXT)"),
    (
        *("", "SELECT NULL", "SELECT", "@@", "select 1;", "SELECT 1 AS a, 2 AS a", "-- a note\nSELECT 1 -- another"),
        *("WITH t AS (SELECT 1 AS n) SELECT n FROM t", "SELECT 1 WHERE 1 = 0", "SELECT 1; SELECT 2", "(SELECT 1.5)"),
        *("SELECT CURRENT_TIMESTAMP, CURRENT_DATE", "SELECT CAST(1.5 AS DECIMAL(4, 2))", "SELECT X'FF00'"),
    ),
    closed=True,
)
DATE = Kind(
    "date birthday dob deadline due since until",
    r"yyyy-mm-dd(?![T ]h)|\biso[ -]?(8601 )?date\b",
    ("2026-01-15", "2026-01-20", "2031-01-15", "2031-01-20"),
    (
        *("2024-02-29", "2026-12-31", "2026-01-31", "2026-02-30", "2026-01-01", "2026-01-15T12:00:00Z", "tomorrow"),
        *("1969-12-31", "2026-03-08", "2026-13-01", "15/01/2026", "2026-1-5", "2026-01-18", "9999-12-31", "0001-01-01"),
    ),
)
MOMENT = Kind(
    "date-time datetime timestamp at when",
    r"\biso[ -]?8601\b|\brfc ?3339\b|\biso (date-?time|timestamp|format)",
    ("2026-01-15T12:00:00Z", "2026-01-15T13:00:00Z", "2031-01-15T12:00:00Z", "2031-01-15T13:00:00Z"),
    (
        *("2026-01-15T12:00:00", "2026-01-15T12:00:00+05:30", "2026-01-15", "2024-02-29T23:59:59.999Z", "tomorrow"),
        *("2026-12-31T23:59:59-08:00", "2026-02-30T12:00:00Z", "1970-01-01T00:00:00Z", "2026-03-08T02:30:00-05:00"),
        *("2026-01-31T00:00:00.123456789Z", "1969-12-31T00:00:00Z", "2026-01-15 12:00", "9999-12-31T23:59:59Z"),
    ),
)
TIME = Kind(
    "time",
    r"\bhh:mm\b",
    ("12:00", "13:00", "12:00:00Z", "13:00:00Z", "2026-01-15T12:00:00Z", "2026-01-15T13:00:00Z"),
    ("00:00", "23:59", "24:00", "9:05", "12:00:30", "23:59:59+05:30", "00:00:00Z", "12", "3pm", "12:60"),
)
UUID = Kind(
    "uuid guid",
    r"\buuid\b",
    ("3f2b8c1e-5d4a-4b6f-9a7e-0c1d2e3f4a5b",),
    ("7c9e6679-7425-40de-944b-e07fc1f90ae7", "00000000-0000-0000-0000-000000000000", "@@", ""),
)
REGEX = Kind("regex regexp", r"\bregex|regular expression", ("a",), ("(", "a*", "^$", "(a)|(b)", "[", "\\", "(?i)A"))
JSON = Kind(
    "json",
    r"\bjson\b",
    ('{"a": 1}', '[{"a": 1}]'),
    ("{}", "[]", "null", "{", "1", '"a"', '{"a": null}', '[1, "a", null]', '[{"a": 1}, {"b": {"c": []}}]'),
)
CSV = Kind(
    "csv", r"\bcsv\b", ("a,b\n1,2",), ("a,b", "a,b\n1", "a,b\n1,2,3", "a,b\n,\n", 'a,b\r\n"x,y",2\r\n\r\n', "a,a\nx,y")
)
EXPRESSION = Kind("expression formula expr", "", ("1 + 2",), ("1 / 0", "1 +", "(1", "-1", "1.5 * 2", "1 % 0", "()"))
BASE64 = Kind("base64 byte", r"\bbase-?64\b", ("c2FtcGxl",), ("YQ==", "YQ", "/w==", "-_8=", "w6k=", "a"))
KINDS = (
    *(URL, EMAIL, ADDRESS, HOST, PHONE, SQL, COMMAND, PATH, DATE, TIME, MOMENT, UUID, REGEX, JSON, CSV, EXPRESSION),
    *(BASE64, NUMERIC),
    Kind("timezone tz zone", r"\biana\b|\btime ?zone", ("UTC",), ("Asia/Kolkata", "America/New_York", "utc", "+05:30")),
    Kind("duration interval ttl", "", ("PT1S", "1s"), ("PT0S", "0s", "1", "P1DT1H", "1h30m", "1.5s", "-1s")),
    Kind("color colour", r"\bhex colou?r", ("#336699", "red"), ("#fff", "336699", "#000000", "#GGGGGG", "#33669980")),
    Kind("version semver", r"\bsemver\b", ("1.2.3",), ("1.10.0", "1.2", "v1.2.3", "1.2.3-beta.1+5", "0.0.0", "1")),
    Kind("currency", r"\biso[ -]?4217\b|\bcurrency code", ("USD", "EUR"), ("JPY", "usd", "EUR", "XXX")),
    Kind("language lang locale", "", ("en", "fr", "python"), ("en-US", "pt_BR", "EN", "zh-Hant", "xx")),
    Kind("country", "", ("US", "GB", "France"), ("us", "ZZ")),
    Kind("city location", "", ("London", "Paris", "@@"), ("São Paulo", "london", "New York")),
    Kind("revision commit rev sha", r"\b(revision|commit (hash|sha))\b", ("HEAD", "main"), ("HEAD~1", "HEAD~999")),
    Kind("branch", r"\bbranch\b", ("@@", "main", "master", "HEAD"), ("@@/b",)),
    Kind("cron", r"\bcron\b", ("0 9 * * 1",), ("* * * * *", "*/0 * * * *", "0 0 31 2 *", "1-5,7 * * * *", "* *")),
    Kind("sheet worksheet", "", ("@@", "Sheet1"), ("@@ Two Words", "@@ O'Brien", "@@" + "x" * 24)),
    Kind("cell", r"\bcell (reference|address)", ("A1", "B2"), ("AA10", "a1", "$A$1", "A0", "Z1", "A1:B2", "1")),
    Kind(
        "range",
        r"\b(cell range|range of cells)|\b[A-Z]1:[A-Z]\d",
        ("A1:B2", "A1:A1"),
        ("A1", "B2:A1", "A:A", "1:1", "Z1:AB2"),
    ),
    Kind("glob", r"\bglob\b", ("*.txt", "**/*"), ("**/*.txt", "*.{txt,md}", "[a", "?", "*", "a/**", "!*.txt")),
    Kind(
        "markdown frontmatter",
        r"\bmarkdown\b|\bfront.?matter",
        awkward=(
            "---\ntitle: @@\n---\nText",
            "---\n---\n@@",
            "@@\n\n---\n\nb",
            "---\na: [\n---\n@@",
            "# @@\n```\n# b\n```",
        ),
    ),
    Kind("json-pointer", "", ("/a",), ("/a/0", "/a~1b")),
    IDENTIFIER,
)
_BY_NAME = {name: kind for kind in KINDS for name in kind.names.split()}
_BY_DESCRIPTION = [(re.compile(kind.described, re.I), kind) for kind in KINDS if kind.described]
# The description of one of these may well speak of a file or a URL, without the argument being one.
_PROSE = {"body", "comment", "content", "description", "message", "note", "summary", "text", "title"}
_URL_START = re.compile(r"[a-z][a-z0-9+.-]*://", re.I)


def kind_of(schema: dict[str, Any], name: str, like: Any = None) -> Kind:
    """What an argument holds: by its format, by `like`, a value that it is known to take, and by its words."""
    if kind := _BY_NAME.get(str(schema.get("format") or schema.get("contentEncoding"))):
        return kind
    if isinstance(like, str) and (kind := _kind_of_value(like)):
        return kind
    words = terms(name) or [""]
    if words[-1] in ("name", "address", "string", "str") and words[:-1]:
        words.pop()
    named = _BY_NAME.get(words[-1])
    if words[-1] in _PROSE or (named and named not in (IDENTIFIER, TIME, NUMERIC)):
        return named or TEXT
    description = str(schema.get("description", ""))[:300]
    return next((kind for pattern, kind in _BY_DESCRIPTION if pattern.search(description)), named or TEXT)


def _kind_of_value(text: str) -> Kind | None:
    if _URL_START.match(text):
        return URL
    if re.match(r"/[^/\s]+/|[A-Za-z]:\\", text):
        return PATH
    if re.fullmatch(r"[^@\s]+@[\w.-]+\.\w+", text):
        return EMAIL
    return (MOMENT if text[10:] else DATE) if re.match(r"\d{4}-\d\d-\d\d($|T)", text) else None


def names_a_handle(name: str) -> bool:
    """Whether an argument or a field of this name picks out one thing."""
    words = terms(name)
    return bool(ID_WORDS & set(words[-1:])) and not {"page", "idempotency", "api", "phone", "line", "sort"} & set(words)
