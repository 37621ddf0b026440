"""Turns a folder of files into resources."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from services.toolbox.folder import read_folder

MIME_TYPES = {
    ".md": "text/markdown",
    ".txt": "text/plain",
    ".json": "application/json",
    ".html": "text/html",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
}


@dataclass(frozen=True)
class Document:
    uri: str
    name: str
    title: str | None
    mime_type: str
    text: str


def load_documents(folder: Path) -> list[Document]:
    documents = []
    for file in read_folder(folder, MIME_TYPES):
        mime_type = MIME_TYPES[file.name.suffix.lower()]
        first_line = file.text.lstrip().partition("\n")[0]
        title = first_line[2:].strip() if mime_type == "text/markdown" and first_line[:2].rstrip() == "#" else None
        uri = f"toolbox://resources/{quote(str(file.name))}"
        documents.append(Document(uri, str(file.name), title, mime_type, file.text))
    return documents
