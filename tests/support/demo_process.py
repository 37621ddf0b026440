"""Commands and URLs of the demo servers, for tests that aim something other than Wirelab at them."""

import os
import sys
from contextlib import contextmanager

from tests.support.demo_servers import running

# The developer's own settings must not send a test to a paid service.
NO_KEYS = dict.fromkeys(["WEATHER_API_KEY", "SUMMARIZE_BASE_URL", "SUMMARIZE_MODEL", "SUMMARIZE_API_KEY"], "")


def demo_command(name, transport="stdio"):
    return [sys.executable, "-m", f"services.{name}", "--transport", transport]


def demo_environment(**extra):
    return {**os.environ, **NO_KEYS, **extra}


@contextmanager
def demo_url(name, transport):
    with running(*demo_command(name, transport)[1:], **NO_KEYS) as server:
        yield server.origin + ("/sse" if transport == "sse" else "/mcp")
