"""Makes advice that was written for the command line name the page's fields."""

import re

_IN_PAGE_WORDS = {
    r"use `wirelab login`, --header or --as": "use Log in or {credentials} in the sidebar",
    r"run `wirelab login [^`]*`\. In CI, [\w ]+": "use Log in in the sidebar",
    r"(?:try|use) --transport ([\w-]+)": r"choose the Transport \1 in the sidebar",
    r"with --cert and --key": "under Certificates in the sidebar",
    r"with --ca\b": "as the CA file, under Certificates in the sidebar",
    r"^--key needs --cert": "The key file needs a client certificate",
    r"^--ca\b": "The CA file",
    r"^--cert\b": "The client certificate",
    r"^--key\b": "The key file",
    r"with --key '": "with the key file '",
    r"; add --key$": "; add its key file",
    r"give --in-place": "turn Disposable files off in the sidebar",
    r"give its --client-id": "give its Client ID",
}


def in_page_words(message: str, is_typed_url: bool = False) -> str:
    for pattern, words in _IN_PAGE_WORDS.items():
        message = re.sub(pattern, words.format(credentials="Bearer token" if is_typed_url else "Identity"), message)
    return message
