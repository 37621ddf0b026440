"""An upstream API, as lab.yaml or --upstream gives it."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from wirelab._util import secrets
from wirelab._util.errors import InputError
from wirelab.lab.targets import check_url

_DESCRIPTION_URL = re.compile(r"[^?]*(\.json|\.ya?ml|/api-docs)(\?.*)?")


class Api(NamedTuple):
    name: str
    url: str = ""  # of the real one
    is_stub: bool = False
    openapi: str = ""  # a file's full path, or a URL
    recording: str = ""
    intercept: bool = False
    is_disposable: bool = False
    # The rest is decided for each run.
    may_forward: bool = False
    records: bool = False  # the recording is to be written, not replayed
    has_tenants: bool = False  # so the fake API keeps apart what it was sent under different credentials
    authority: str | None = None  # to trust for the real one, besides the system's

    @property
    def is_always_relayed(self) -> bool:
        return bool(self.is_stub or self.openapi or self.recording or self.intercept)


def apis_of_flags(given: Sequence[str]) -> dict[str, Api]:
    """Reads each --upstream NAME=VALUE. Several with one name add up."""
    apis: dict[str, Api] = {}
    for text in given:
        name, _, value = text.partition("=")
        if not (re.fullmatch(r"\w+", name, re.ASCII) and value):
            raise InputError("--upstream takes NAME=URL or NAME=OPENAPI-FILE, where NAME is the server's variable")
        api = apis.get(name, Api(name))
        if "://" in value:
            secrets.remember_url(value)
            check_url(value)
            api = api._replace(openapi=value) if _DESCRIPTION_URL.fullmatch(value) else api._replace(url=value)
        elif value == "disposable":
            api = api._replace(is_disposable=True)
        elif value.endswith(".har"):
            api = api._replace(recording=os.path.abspath(value))
        else:
            api = api._replace(openapi=os.path.abspath(value))
        apis[name] = api._replace(is_stub=not api.url)
    return apis
