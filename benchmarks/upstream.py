"""The relay before an API: what it adds to a request and to memory, a large description, and a wrapper's search."""

import http.client
import json
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from time import perf_counter
from urllib.parse import urlsplit

import psutil
import yaml

from benchmarks.harness import ROOT, WIRELAB, Effort, NotMeasured, Result, serving, watch
from wirelab._util.limits import MIB
from wirelab.lab.upstream.api import Api
from wirelab.lab.upstream.messages import ApiRequest
from wirelab.lab.upstream.openapi import Description
from wirelab.lab.upstream.relay import Relay

_REQUESTS = 2000
_SIZES = (64 * MIB, 1024 * MIB)  # the first is already past what a relay keeps of a body
_OPERATIONS = 1000
_LONGEST_SEARCH = 300  # seconds, so that a slow machine gets a figure too
_BACKOFF = 0.25  # seconds that the wrapper pauses before its first retry


def measure(effort: Effort) -> Result:
    with serving("benchmarks.programs.bare_api") as origin, _relay(origin) as relay:
        ms = effort.medians([origin, relay.url], lambda url: _median_ms(url, relay))
        small, large = (_peak_growth(relay, size) / MIB for size in _SIZES)
    with tempfile.TemporaryDirectory() as folder:
        loading = effort.medians(["json", "yaml"], lambda kind: _seconds_to_load(Path(folder, f"api.{kind}")))
    searching = effort.medians([0.0, _BACKOFF], _seconds_to_search)
    added = ms[relay.url] - ms[origin]
    table = [
        ["a request, direct", f"{ms[origin]:.3f} ms"],
        ["through the relay", f"{ms[relay.url]:.3f} ms"],
        *(
            [f"memory for {size // MIB} MiB each way", f"{grown:.0f} MiB"]
            for size, grown in zip(_SIZES, (small, large), strict=True)
        ),
        *([f"{_OPERATIONS:,} operations in {kind}", f"{seconds:.2f} s"] for kind, seconds in loading.items()),
        *(
            [f"12 tools searched, pausing {pause:g} s to retry", f"{seconds:.1f} s"]
            for pause, seconds in searching.items()
        ),
    ]
    targets = {
        f"the relay adds under 1 ms: {added:.3f}": added < 1,
        "a body 16 times as large takes under twice the memory": large < 2 * max(small, 16),
        f"{_OPERATIONS:,} operations load in under 5 s": max(loading.values()) < 5,
        "a wrapper of 12 tools is searched in under 20 s": max(searching.values()) < 20,
    }
    return Result([["", "median"], *table], targets)


@contextmanager
def _relay(origin: str) -> Iterator[Relay]:
    with closing(Relay(Api("api", origin, may_forward=True))) as relay:
        threading.Thread(target=relay.serve, daemon=True).start()
        yield relay


def _median_ms(url: str, relay: Relay) -> float:
    times = []
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        for _ in range(_REQUESTS):
            began = perf_counter()
            connection.request("GET", "/200")
            connection.getresponse().read()
            times.append(perf_counter() - began)
    relay.control("reset", {})
    return median(times) * 1000


def _peak_growth(relay: Relay, size: int) -> int:
    """Sends so many bytes, and gets as many back."""
    process, piece = psutil.Process(), bytes(MIB)
    readings = [process.memory_info().rss]

    def pieces() -> Iterator[bytes]:
        for _ in range(size // MIB):
            readings.append(process.memory_info().rss)
            yield piece

    with closing(http.client.HTTPConnection(urlsplit(relay.url).netloc)) as connection:
        connection.request("POST", f"/{size}", pieces(), {"content-length": str(size)})
        response, got = connection.getresponse(), 0
        while data := response.read(MIB):
            got += len(data)
            readings.append(process.memory_info().rss)
    relay.control("reset", {})
    if got != size:
        raise NotMeasured(f"{got:,} of {size:,} bytes came through the relay")
    return int(max(readings) - readings[0])


def _seconds_to_load(path: Path) -> float:
    """Up to the first request that is held to it."""
    paths: dict[str, object] = {}
    schemas = {}
    for number in range(_OPERATIONS // 4):
        fields = {f"field_{n}": {"type": "string", "description": f"The field {n} of a thing."} for n in range(20)}
        schemas[f"Thing{number}"] = {"type": "object", "required": ["field_0"], "properties": fields}
        body = {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/Thing{number}"}}}}
        parameters = [{"name": f"filter_{n}", "in": "query", "schema": {"type": "string"}} for n in range(5)]
        read = {"parameters": parameters, "responses": {"200": {"description": "A thing", **body}}}
        paths |= {
            f"/things{number}{tail}": {"get": read, "put": read | {"requestBody": body}} for tail in ("", "/{id}")
        }
    text = json.dumps({"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas}}, indent=2)
    path.write_text(text if path.suffix == ".json" else yaml.dump(json.loads(text), Dumper=yaml.CSafeDumper))
    began, request = perf_counter(), ApiRequest("GET", "/things7/a?filter_1=b", {})
    found = Description(str(path)).find(request)
    if not found or found[0].violation(request, found[1]):
        raise NotMeasured("a legal request was not held to be one")
    return perf_counter() - began


def _seconds_to_search(backoff: float) -> float:
    servers = ROOT / "tests" / "servers"
    command = [*WIRELAB, "fuzz", f"{sys.executable} -S {servers / 'tracker.py'}", "--tools", "all", "--strict"]
    command += ["--upstream", f"API={servers / 'tracker.openapi.yaml'}", "--env", f"BACKOFF={backoff}"]
    began = perf_counter()
    for _ in watch([*command, "--seed", "1"], _LONGEST_SEARCH, {}):
        pass
    return perf_counter() - began
