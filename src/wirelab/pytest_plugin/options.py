"""The flags of `wirelab run` that pytest takes as --wirelab-NAME, each with the word for its value."""

FLAGS = {
    "target": "TARGET",
    "transport": "NAME",
    "protocol": "REVISION",
    "as": "IDENTITY",
    "header": "'NAME: VALUE'",
    "env": "NAME=VALUE",
    "var": "NAME=VALUE",
    "timeout": "SECONDS",
    "ignore": "RULE",
    "lab": "FILE",
    "backend": "NAME",
}
