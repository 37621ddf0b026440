"""What the tests of `chat` and `eval` share: a folder with a lab, and a stand-in as the only provider."""

import os
from contextlib import contextmanager

from tests.servers.llm_standins import KEY, StandIn, without_providers
from tests.support import ROOT

LAB = f"""
servers:
  demo:
    stdio: {{command: "${{python}} -m services.broken", cwd: '{ROOT}'}}
"""


@contextmanager
def in_a_lab(folder, monkeypatch):
    (folder / "lab.yaml").write_text(LAB, encoding="utf-8")
    monkeypatch.chdir(folder)
    with StandIn() as standin:
        settings = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": standin.address("openai"), "OPENAI_MODEL": "m"}
        monkeypatch.setattr(os, "environ", {**without_providers(os.environ), **settings})
        yield standin
