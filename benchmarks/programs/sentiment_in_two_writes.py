"""The sentiment service, with uvicorn left to write a reply's head and its body apart."""

import runpy
from unittest.mock import patch

with patch("services.serve.OneWritePerReply", "auto"):
    runpy.run_module("services.sentiment")
