"""The names by which REST APIs ask for a page, and say whether there is another."""

import re
from functools import lru_cache

from wirelab._util.secret_names import is_secret_name
from wirelab.values.varying import words_of

_ROLES = {
    "size": r"limit|per page|page size|size|count|max( \w+)?|first|top|page limit",
    "offset": r"offset|skip|start( at| index)?",
    "page": r"page( number| num| no)?|current page",
    "cursor": r"(\w+ )?cursor|(next |page |next page )token|(starting )?after|marker|continuation( token)?",
    "next": r"(x )?next( \w+){0,2}|(end )?cursor|after|continuation( token)?",
    "previous": r"prev(ious)?( \w+){0,2}|before",
    "more": r"(has )?more( \w+)?|has next( page)?|(is )?truncated|incomplete( results)?",
    "total": r"(x )?total( count| items| results| size| entries)?|count",
    "pages": r"(x )?(total|num|last) pages?|pages|page count",
}
_ASKING = ("size", "offset", "page", "cursor")
_TELLING = ("next", "previous", "more", "total", "pages", "size", "offset", "page")


@lru_cache(maxsize=1024)
def paging_role(name: str, of_request: bool) -> str:
    """What a request's parameter, or a response's field or header, has to do with paging; empty if nothing."""
    words = " ".join(words_of(name))
    return next((role for role in (_ASKING if of_request else _TELLING) if re.fullmatch(_ROLES[role], words)), "")


def names_the_caller(name: str) -> bool:
    return is_credential(name) or bool(re.match(r"x-.*(tenant|org|account|workspace)", name))


def is_credential(name: str) -> bool:
    """Whether a parameter, a header or a field of this name holds one. A `page_token` does not."""
    return is_secret_name(name) and not (paging_role(name, of_request=True) or paging_role(name, of_request=False))
