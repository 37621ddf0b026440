"""No spelling of a secret reaches any output, and no ordinary value is lost."""

import contextlib
import itertools
import json
import os
import shlex
import sys
import tempfile
from pathlib import Path
from unittest import mock
from urllib.parse import quote

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from tests.servers.leaky_server import SPELLINGS
from tests.support import ROOT
from tests.support.broken_server import broken_server
from tests.support.cli import wirelab
from tests.support.labs import PUPPET, play, puppet, rules, write_lab, write_scenario
from tests.support.shop import ONE_CASE
from wirelab._util import secrets
from wirelab._util.secrets import REDACTED, redact

# Every spelling but base64 keeps letters and digits, so these marks show a leak of a secret's start or its end.
START, END = "Qz7Xw", "Vk9Jy"
AWKWARD = st.text("ab1 +/=%&<>\"'\\$#?:@-_.~é☃😀", max_size=10)
SECRETS = AWKWARD.map(lambda middle: f"{START}{middle}{END}")
REPORTS = [f"--{kind}=report.{kind}" for kind in ("json", "junit", "html", "markdown")]


def assert_hidden(secret, text, where=""):
    encoded = [SPELLINGS[name](secret)[8:-4] for name in ("basic", "base64url")] + [SPELLINGS["base64"](secret)[:12]]
    for mark in (START, END, *encoded):
        place = text.find(mark)
        assert place < 0, f"{where}: {text[max(place - 80, 0) : place + 80]}"


@settings(derandomize=True, max_examples=60, deadline=None)
@given(SECRETS, AWKWARD)
def test_every_spelling_is_replaced_and_nothing_else(secret, ordinary):
    secrets.forget_all()
    secrets.remember(secret)
    assert redact(f"{ordinary}{START}") == f"{ordinary}{START}"
    for (name, spell), send in itertools.product(SPELLINGS.items(), (str, json.dumps)):
        text = f"{ordinary}|{send(spell(secret))}|{ordinary}"
        shown = redact(text)
        assert_hidden(secret, shown, name)
        assert shown.startswith(f"{ordinary}|") and shown.endswith(f"|{ordinary}") and shown.count(REDACTED) == 1
        assert redact(shown) == shown and "".join(secrets.split_off(text)) == text


def outputs_of(*commands):
    """What the commands print, and every file that they write in the current folder."""
    given = set(Path().rglob("*"))
    outputs = {}
    for number, (command, stdin) in enumerate(commands):
        with mock.patch.object(sys, "stdin", stdin or sys.stdin):
            ran = wirelab(*command)
        assert ran.status in (0, 1), ran.err
        outputs[f"{number} {command[0]}"] = ran.err + ("" if command[0] == "repl" else ran.out)
        for path in set(Path().rglob("*")) - given:
            if path.is_file():
                outputs[f"{number} {path}"] = path.read_text(encoding="utf-8")
    return outputs


@settings(derandomize=True, max_examples=1, deadline=None, phases=[Phase.explicit, Phase.generate])
@example(f"{START}a+b/c \"é\\<&'%2f{END}", f"{START}=={END}")
@given(SECRETS, SECRETS)
def test_no_output_holds_a_secret_that_a_server_repeats(inherited, argument):
    target = shlex.join([sys.executable, "-S", str(ROOT / "tests/servers/leaky_server.py"), "--api-key", argument])
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        mock.patch.dict(os.environ, API_TOKEN=inherited),
        tempfile.TemporaryFile("w+") as typed,
    ):
        secrets.forget_all()
        scenario = write_scenario("- call: leak\n  expect: {$.json: {}, $.json.said: x, $.json.enabled: 'false'}")
        typed.write("call leak\nsave recorded.mcp.yaml\n")
        typed.seek(0)
        outputs = outputs_of(
            (["run", scenario, "--target", target, "-e", "AUTH_ENABLED=true", "--trace", *REPORTS], None),
            (["snapshot", target, "--json", "snapshot.json"], None),
            (["list", target], None),
            (["repl", target], typed),
            (["init", target], None),
            (["check", target, "--tools=all", "--baseline=baseline.json", "--update-baseline", *REPORTS], None),
            (["fuzz", target, "--tools=all", "--duration=0.2", "--save=found", "--trace", *REPORTS], None),
            (["load", scenario, "--target", target, "--users=1", "--duration=0.1", "--trace", *REPORTS], None),
        )
    written = {"0 report.markdown", "1 snapshot.json", "3 recorded.mcp.yaml", "4 lab.yaml", "5 baseline.json"}
    assert written <= set(outputs) and all(REDACTED in outputs[command] for command in ("6 fuzz", "7 load"))
    assert REDACTED in outputs["0 run"] and '"true"' in outputs["0 run"]
    for where, text in outputs.items():
        for secret in (inherited, argument):
            assert_hidden(secret, text, where)


def test_no_output_holds_a_secret_of_a_url(empty_folder):
    query = f"?token={START}+ef/12=={END}&accessKey={START}%2f{END}&region=europe"
    scenario = write_scenario("- call: echo\n  with: {text: hi}\n  expect: {$.text: other}")
    with broken_server("streamable-http") as url:
        outputs = outputs_of(
            (["run", scenario, "--target", url + query, "--trace", *REPORTS], None), (["init", url + query], None)
        )
    assert "region=europe" in outputs["0 run"] and "region=europe" in outputs["1 lab.yaml"]
    assert [where for where, text in outputs.items() if START in text or END in text] == []


@pytest.mark.parametrize(
    ("command", "hidden"),
    [
        (["https://h/mcp?token=abcd+efgh/12=="], ["abcd+efgh/12==", "abcd efgh/12==", quote("abcd+efgh/12==")]),
        (["https://h/mcp#access_token=ab%2fcd"], ["ab%2fcd", "ab%2Fcd", "ab/cd"]),
        (["--db=postgres://me:p%40ss@h/db"], ["p%40ss", "p@ss", "bWU6cEBzcw=="]),
        (["https://ghp_0123456789abcdef@h/repo"], ["ghp_0123456789abcdef"]),
        (["--header", "Authorization: Bearer abc.def"], ["abc.def"]),
        (["-H", "Authorization:Basic bWU6aHVudGVyMg=="], ["hunter2"]),
        (["AUTH_HEADER=Bearer abc.def"], ["abc.def"]),
        (["--config", '{"region": "eu", "apiKey": "abc-123"}'], ["abc-123"]),
        (["DSN=Server=h;User Id=me;Password=abc-123;"], ["abc-123"]),
        (["--token", "YWJjZA==", "PGPASSWORD=1234", "DB_PASS=word"], ["YWJjZA==", "1234", "word"]),
        (["KEY=-----BEGIN-----\nline-0123456789abcdef\n-----END-----"], ["line-0123456789abcdef"]),
    ],
)
def test_a_secret_is_found_where_people_put_it(command, hidden):
    secrets.remember_arguments(["program", *command])
    assert [redact(text) for text in hidden] == [REDACTED] * len(hidden)


@pytest.mark.parametrize(
    "setting",
    [
        *("AUTH_ENABLED=true", "TOKENIZERS_PARALLELISM=false", "USE_TOKEN=False", "MAX_TOKENS=4096", "TOKEN_TTL=3600"),
        *("AUTH_MODE=basic", "TOKEN_FILE=/run/token", "AUTH_URL=https://id.example.com", "GIT_AUTHOR_NAME=Grace"),
        *("SORT_KEY=title", "PWD=/home/me", "SSH_AUTH_SOCK=/tmp/agent", "KEYBOARD=dvorak", "OAUTH_CLIENT_ID=my-app"),
    ],
)
def test_an_ordinary_setting_is_no_secret(setting):
    secrets.remember_named(dict([setting.split("=")]))
    assert secrets.remembered() == {}


def test_a_short_word_is_replaced_only_as_a_word():
    secrets.remember_named({"PASSWORD": "test"})
    assert redact(r"latest tests, me:test@h \ntest") == rf"latest tests, me:{REDACTED}@h \n{REDACTED}"


def test_a_plain_word_of_the_environment_stays(monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    monkeypatch.setenv("DATABASE_URL", "postgres://me:s3cret-1@h/db")
    secrets.remember_environment()
    assert redact("postgres s3cret-1") == f"postgres {REDACTED}"


def test_overlapping_secrets_leave_no_part_and_a_placeholder_stays_whole():
    for secret in ("abc-def", "def-ghi"):
        secrets.remember(secret)
    secrets.remember("TOKEN", "${env.TOKEN}")
    assert redact(redact("abc-def-ghi TOKEN")) == f"{REDACTED} ${{env.TOKEN}}"


def test_init_copies_only_harmless_values_of_the_environment(empty_folder):
    program, *arguments = shlex.split(PUPPET)
    kept = {"STAGE": "production", "REGION": "eu-west-1", "API_URL": "https://api.example.com/v2", "DATA": os.getcwd()}
    hidden = {
        "ALERTS": f"https://hooks.example.com/services/T01/B02/{START}{END}",
        "DSN": f"https://{START}@errors.example.com/7",
        "ACCOUNT": f"{START}{END}",
    }
    config = {"mcpServers": {"mine": {"command": program, "args": arguments, "env": kept | hidden}}}
    Path("client.json").write_text(json.dumps(config))
    asked = "".join(f"- {{call: setting, with: {{name: {name}}}}}\n" for name in ("ALERTS", "DSN"))
    run = ["run", write_scenario(asked, name="asked"), "--config", "client.json", "--target", "mine", *REPORTS]
    outputs = outputs_of((run, None), (["init", "mine", "--config", "client.json"], None))
    assert [where for where, text in outputs.items() if START in text] == []
    assert all(f"${{env.{name}}}" in outputs["1 lab.yaml"] for name in hidden)
    assert all(f"${{env.{name}}}" not in outputs["1 lab.yaml"] for name in kept)


def test_a_secret_in_the_servers_own_dotenv_is_hidden_when_it_logs_it(empty_folder):
    Path(".env").write_text(f"STAGE=production\nDB_PASSWORD={START}{END}\n")
    ran = wirelab("list", "sh -c '. ./.env; echo $STAGE refused $DB_PASSWORD >&2'")
    assert f"production refused {REDACTED}" in ran.err


def test_a_token_that_a_tool_returns_is_hidden_by_its_name(empty_folder):
    write_lab(mine=puppet(LOGIN=f"{START}.{END}"))
    steps = """
        - {call: create, with: {title: "next_page_token=page-2-of-9"}, volatile: [$.json.id], golden: page.json}
        - {call: log_in, capture: {pass: $.json.access_token}, golden: login.json}
        - {call: show, with: {id: "${pass}"}, golden: shown.json}
        - {call: show, with: {id: "${pass}"}, expect: {$.text: other}}
    """
    outputs = outputs_of((["run", write_scenario(steps), "--update", "--trace", *REPORTS], None))
    assert [where for where, text in outputs.items() if START in text or END in text] == []
    assert "page-2-of-9" in outputs["0 scenarios/page.json"] and REDACTED in outputs["0 scenarios/shown.json"]
    assert rules(json.loads(outputs["0 report.json"])) == ["expect"]


@pytest.mark.parametrize(
    ("name", "value", "status"),
    [("API_TOKEN", "correct-horse-battery", 1), ("JIRA_KEY", "SHOP-BACKEND", 0), ("CREDENTIALS", sys.executable, 0)],
)
def test_a_result_fails_for_holding_a_secret_that_the_server_was_given(empty_folder, name, value, status):
    write_lab(mine=puppet(**{name: value}))
    report = play(f"- {{call: setting, with: {{name: {name}}}}}", *ONE_CASE)
    assert (report["exit_status"], rules(report)) == (status, ["secret-leaked"] if status else [])


def test_a_plain_value_of_the_environment_is_shown(empty_folder, monkeypatch):
    monkeypatch.setenv("STAGE", "production")
    write_lab(mine=puppet(ANSWER="${env.STAGE}"))
    report = wirelab("run", write_scenario("- call: setting", name="production"), *ONE_CASE, "--json", "-").json
    assert report["cases"][0]["id"].startswith("production[") and "env.STAGE" not in json.dumps(report)
