"""Tools that return each type of content, and tools that show what a request carried."""

import io
import json
import struct
import wave
import zlib
from typing import Annotated, Any, Literal

from mcp import types
from mcp.server.mcpserver import Audio, Context, Image
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

from services.showcase.catalog import READ_ONLY, catalog, read_only_tool, require_revision

# A result ends up in logs and in a model's context.
CREDENTIAL_HEADERS = {"authorization", "proxy-authorization", "cookie", "mcp-session-id"}


def _red_pixel() -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0)
    pixels = zlib.compress(b"\x00\xff\x00\x00", level=0)  # Level 0 gives the same bytes with every zlib.
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def _silence() -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as sound:
        sound.setnchannels(1)
        sound.setsampwidth(2)
        sound.setframerate(8000)
        sound.writeframes(bytes(16))
    return buffer.getvalue()


PNG = _red_pixel()
IMAGE = Image(data=PNG, format="png")


def embedded(uri: str, text: str, mime_type: str = "text/plain") -> types.EmbeddedResource:
    return types.EmbeddedResource(resource=types.TextResourceContents(uri=uri, mime_type=mime_type, text=text))


@read_only_tool
async def echo(text: Annotated[str, Field(description="Any text.")]) -> str:
    """Return the text unchanged."""
    return text


@catalog.tool(annotations=READ_ONLY)
async def request_headers(
    names: Annotated[list[str], Field(description="Header names, in any case.", max_length=100)], ctx: Context
) -> dict[str, str]:
    """Report those of the named HTTP headers that this request carried. On stdio there are none."""
    headers = ctx.headers or {}
    return {
        name: "(hidden)" if name in CREDENTIAL_HEADERS else headers[name]
        for name in map(str.lower, names)
        if name.isascii() and name in headers  # looking up any other name raises
    }


@read_only_tool
async def route_by_region(
    region: Annotated[str, Field(description="Any name.", json_schema_extra={"x-mcp-header": "Region"})],
) -> str:
    """Take an argument that a stateless HTTP client must copy into the Mcp-Param-Region header."""
    return f"Routed to {region}"


class Measurement(BaseModel):
    characters: int
    words: int


@catalog.tool(annotations=READ_ONLY)
async def measure_text(text: Annotated[str, Field(description="Any text.")]) -> Measurement:
    """Count characters and words, and return them as structured content."""
    return Measurement(characters=len(text), words=len(text.split()))


class Address(BaseModel, extra="forbid", json_schema_extra={"$anchor": "address"}):
    city: str


@read_only_tool
async def json_schema_2020_12_tool(
    via: Literal["email", "phone"] = "email", email: str = "", phone: str = "", address: Address | None = None
) -> str:
    """Pick a way to reach someone. The input schema uses references, composition and conditions."""
    contact = phone if via == "phone" else email
    if not contact:
        raise ToolError(f"{via} is required to reach someone by {via}")
    return f"Reach {contact}" + (f" in {address.city}" if address else "")


# Keywords that no signature can express, to add to the schemas that the SDK derives.
SCHEMA_OVERRIDES: dict[str, dict[str, Any]] = {
    "json_schema_2020_12_tool": {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": Address.model_json_schema()},
        "properties": {
            "via": {"type": "string", "enum": ["email", "phone"]},
            "email": {"type": "string", "minLength": 1},
            "phone": {"type": "string", "minLength": 1},
            "address": {"$ref": "#/$defs/address"},
        },
        "additionalProperties": False,
        "allOf": [{"anyOf": [{"required": ["email"]}, {"required": ["phone"]}]}],
        "if": {"properties": {"via": {"const": "phone"}}, "required": ["via"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
    }
}


@read_only_tool
async def link_to_resource(ctx: Context) -> types.ResourceLink:
    """Return a link to a resource, for the client to read if it wants to."""
    require_revision(ctx, "2025-06-18", "A resource link")
    return types.ResourceLink(uri="test://static-text", name="static_text", mime_type="text/plain")


@read_only_tool
async def test_simple_text() -> str:
    """Return text."""
    return "Plain text from the showcase."


@read_only_tool
async def test_image_content() -> Image:
    """Return a PNG of one red pixel."""
    return IMAGE


@read_only_tool
async def test_audio_content(ctx: Context) -> Audio:
    """Return a WAV of one millisecond of silence."""
    require_revision(ctx, "2025-03-26", "Audio content")
    return Audio(data=_silence(), format="wav")


@read_only_tool
async def test_embedded_resource() -> types.EmbeddedResource:
    """Return a resource inside the result."""
    return embedded("test://embedded-resource", "A resource that travels inside a result.")


@read_only_tool
async def test_multiple_content_types() -> list[str | Image | types.EmbeddedResource]:
    """Return text, an image and a resource together."""
    resource = embedded("test://mixed-content-resource", json.dumps({"blocks": 3}), "application/json")
    return ["An image and a resource follow.", IMAGE, resource]


@read_only_tool
async def test_error_handling() -> str:
    """Always end in a tool error."""
    raise ToolError("this tool fails on purpose")
