"""Fuzzes one target with atheris (Linux and macOS): `.venv/bin/uv pip install atheris`, then

    .venv/bin/python -m tests.parser_fuzzing TARGET -max_total_time=180

The other flags are libFuzzer's. An input that fails is saved as crash-*; name it after TARGET to play it again.
"""

import os
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["wirelab", "jsonpath", "ruamel"]):
    import jsonpath  # noqa: F401 - Wirelab would import it only later, uninstrumented

    from tests.parser_fuzzing import decoders, loaders

TARGETS = decoders.TARGETS | loaders.TARGETS

if __name__ == "__main__":
    name, *flags = sys.argv[1:] or [""]
    if name not in TARGETS:
        sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
    target, seeds = TARGETS[name]
    # libFuzzer exits without unwinding, so this stays behind; a later run goes on from it.
    corpus = Path(tempfile.gettempdir(), "wirelab-fuzz", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    inputs = [] if any(map(os.path.isfile, flags)) else [str(corpus)]
    atheris.Setup([sys.argv[0], "-timeout=10", *flags, *inputs], target)
    atheris.Fuzz()
