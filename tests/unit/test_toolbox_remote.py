"""The toolbox's calls to OpenWeatherMap and to an LLM, against a local stand-in for both."""

import asyncio
import json
import logging
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from mcp.server.mcpserver.exceptions import ToolError

from services.toolbox.tools._openweathermap import OpenWeatherMap
from services.toolbox.tools.get_weather import get_weather
from services.toolbox.tools.summarize import summarize
from tests.support import free_port

KEY = "sekrit-0123"
HOUR = 3600
NOW = 20_000 * 24 * HOUR + 22 * HOUR  # 22:00 UTC, which is 07:00 of the next day in Tokyo.
SILENT = object()


def period(number):
    conditions = "rain" if number % 8 == 0 else "clouds"
    main = {"temp_min": number, "temp_max": number + 0.5}
    return {"dt": NOW + (2 + 3 * number) * HOUR, "main": main, "weather": [{"description": conditions}]}


ANSWERS = {
    "/geo/1.0/direct": [{"name": "Tokyo", "country": "JP", "lat": 35.7, "lon": 139.8}],
    "/data/2.5/weather": {
        "dt": NOW,
        "main": {"temp": 8.5, "humidity": 40},
        "weather": [{"description": "clear sky"}],
        "wind": {"speed": 3.1},
    },
    "/data/2.5/forecast": {"city": {"timezone": 9 * HOUR}, "list": [period(number) for number in range(40)]},
    "/v1/chat/completions": {
        "choices": [{"message": {"role": "assistant", "content": " Les abeilles font du miel.\n"}}]
    },
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append((url.path, json.loads(body) if body else dict(parse_qsl(url.query))))
        answer = self.server.answers[url.path]
        if answer is SILENT:
            self.rfile.read()
            return
        if f"appid={KEY}" not in url.query and self.headers.get("authorization") != f"Bearer {KEY}":
            answer = 401
        self.send_response(answer if isinstance(answer, int) else 200)
        self.end_headers()
        if isinstance(answer, int):
            answer = {"message": f"refused {self.path} {self.headers.get('authorization')}"}
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def remote(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.seen, server.url = dict(ANSWERS), [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("WEATHER_API_KEY", KEY)
        monkeypatch.setenv("WEATHER_BASE_URL", server.url)
        monkeypatch.setenv("SUMMARIZE_BASE_URL", server.url + "/v1/")
        monkeypatch.setenv("SUMMARIZE_MODEL", "small")
        monkeypatch.setenv("SUMMARIZE_API_KEY", KEY)
        yield server
        server.shutdown()


def failure(call):
    with pytest.raises(ToolError) as caught:
        asyncio.run(call)
    assert KEY not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


def test_weather_with_a_forecast_by_the_locations_calendar(remote, caplog):
    caplog.set_level(logging.DEBUG)
    assert asyncio.run(get_weather("Tōkyō&x=1", "imperial", True)).model_dump() == {
        "location": "Tokyo, JP",
        "units": "imperial",
        "temperature": 8.5,
        "conditions": "clear sky",
        "humidity": 40,
        "wind_speed": 3.1,
        "forecast": [
            {"day": 1, "low": 5, "high": 12.5, "conditions": "clouds"},
            {"day": 2, "low": 13, "high": 20.5, "conditions": "clouds"},
            {"day": 3, "low": 21, "high": 28.5, "conditions": "clouds"},
        ],
        "source": "OpenWeatherMap",
    }
    place = {"lat": "35.7", "lon": "139.8", "units": "imperial", "appid": KEY}
    assert remote.seen == [
        ("/geo/1.0/direct", {"q": "Tōkyō&x=1", "limit": "1", "appid": KEY}),
        ("/data/2.5/weather", place),
        ("/data/2.5/forecast", place),
    ]
    assert KEY not in caplog.text


def test_geocoding_is_cached_between_calls(remote):
    for location in ("Tokyo", " TOKYO"):
        asyncio.run(get_weather(location))
    assert [path for path, _ in remote.seen] == ["/geo/1.0/direct", "/data/2.5/weather", "/data/2.5/weather"]


def test_the_cache_forgets_the_place_least_recently_used(remote):
    service = OpenWeatherMap(KEY, remote.url, max_places=2)
    for location in "abacab":
        asyncio.run(service.weather(location, "metric", False))
    assert [query["q"] for _, query in remote.seen if "q" in query] == list("abcb")


@pytest.mark.parametrize(
    ("path", "answer", "message"),
    [
        ("/geo/1.0/direct", 401, "refused the key in WEATHER_API_KEY (HTTP 401)"),
        ("/geo/1.0/direct", [], "knows no place named Tokyo"),
        ("/data/2.5/weather", 404, "has no weather for that location (HTTP 404)"),
        ("/data/2.5/weather", 429, "is limiting requests: try again in a minute (HTTP 429)"),
        ("/data/2.5/weather", 502, "failed (HTTP 502)"),
        ("/data/2.5/weather", b"<html>", "sent an answer that is not JSON"),
        ("/data/2.5/weather", [], "sent an answer of an unexpected shape"),
        ("/data/2.5/forecast", {"list": []}, "sent an answer of an unexpected shape"),
    ],
)
def test_weather_errors_are_clear_and_hide_the_key(remote, path, answer, message):
    remote.answers[path] = answer
    assert failure(get_weather("Tokyo", include_forecast=True)) == f"OpenWeatherMap {message}"


def test_a_silent_service_times_out(remote):
    remote.answers["/geo/1.0/direct"] = SILENT
    call = OpenWeatherMap(KEY, remote.url, seconds=0.1).weather("Tokyo", "metric", False)
    assert failure(call) == "OpenWeatherMap did not answer within 0.1 seconds"


def test_an_unreachable_service():
    call = OpenWeatherMap(KEY, f"http://127.0.0.1:{free_port()}").weather("Tokyo", "metric", False)
    assert failure(call) == "OpenWeatherMap could not be reached (ConnectError)"


def test_an_llm_summarizes_in_another_language(remote):
    summary = asyncio.run(summarize("Bees make honey.", 80, "bullet_points", "French"))
    assert summary.model_dump() == {"summary": "Les abeilles font du miel.", "method": "llm"}
    [(_, request)] = remote.seen
    system, user = request["messages"]
    assert (request["model"], user) == ("small", {"role": "user", "content": "Bees make honey."})
    assert all(part in system["content"] for part in ("80 characters", "in French", "'- '"))


def test_an_llm_is_held_to_the_length(remote):
    assert asyncio.run(summarize("Bees make honey.", 20)).summary == "Les abeilles font…"


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (401, "refused the key in SUMMARIZE_API_KEY (HTTP 401)"),
        (500, "failed (HTTP 500)"),
        ({"choices": [{"message": {"content": None}}]}, "sent no summary"),
        ({"choices": []}, "sent no summary"),
    ],
)
def test_an_llms_failure_is_an_error_and_no_quiet_fallback(remote, answer, message):
    remote.answers["/v1/chat/completions"] = answer
    assert failure(summarize("Bees make honey.")) == f"The LLM endpoint {message}"


def test_half_a_configuration_is_an_error(remote, monkeypatch):
    monkeypatch.delenv("SUMMARIZE_MODEL")
    assert "set both SUMMARIZE_BASE_URL and SUMMARIZE_MODEL" in failure(summarize("Bees make honey."))
