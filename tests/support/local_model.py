"""A real small model behind Ollama, from .ci/local-model."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from tests.support import ROOT, free_port, missing

MODEL = "smol-tools"
WEIGHTS = Path.home() / ".cache/local-model/weights/complete"
DOWNLOAD_SECONDS = 900


def serves_the_model(address):
    try:
        return f'"{MODEL}:' in httpx2.get(f"{address}/api/tags", timeout=5, trust_env=False).text
    except httpx2.TransportError:
        return False


@contextmanager
def local_model():
    """The address of the model, started for the occasion. Only CI may download it."""
    if not (WEIGHTS.exists() or os.environ.get("CI")):
        missing("the local model is not downloaded; run .ci/local-model once (800 MB)")
    port = free_port()
    address, env = f"http://127.0.0.1:{port}", {**os.environ, "LOCAL_MODEL_PORT": str(port)}
    with (
        tempfile.TemporaryFile("a+b") as log,
        subprocess.Popen([ROOT / ".ci/local-model"], env=env, stdout=log, stderr=log, start_new_session=True) as script,
    ):
        try:
            deadline = time.monotonic() + DOWNLOAD_SECONDS
            while not serves_the_model(address):
                if script.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    missing(f"the local model cannot be had: {log.read()[-500:].decode(errors='replace')}")
                time.sleep(0.2)
            yield address
        finally:
            with suppress(ProcessLookupError):
                os.killpg(script.pid, signal.SIGTERM)
