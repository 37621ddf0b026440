from typing import Annotated, Literal

import anyio
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

from services.toolbox.tools._extractive import Style, extract, is_written_in, shorten
from services.toolbox.tools._llm import configured_model

READ_ONLY = True

MAX_CHARACTERS = 100_000


class Summary(BaseModel):
    summary: str
    method: Literal["extractive", "llm"] = Field(description="extractive: the text's own sentences. llm: a model's.")


async def summarize(
    text: Annotated[str, Field(description="The text to summarize.", max_length=MAX_CHARACTERS)],
    max_length: Annotated[int, Field(description="The most characters the summary may have.", ge=20, le=10_000)] = 500,
    style: Annotated[Style, Field(description="The form of the summary.")] = "concise",
    language: Annotated[
        str, Field(description="The summary's language, such as English or fr. Default: the text's own.", max_length=40)
    ] = "",
) -> Summary:
    """Summarize a long text in a few sentences or bullet points."""
    language = language.strip()
    if not text.strip():
        raise ToolError("text is empty")
    if model := configured_model():
        summary = await model.summarize(text, max_length, style, language)
        return Summary(summary=shorten(summary, max_length), method="llm")
    if language and not is_written_in(text, language):
        raise ToolError(
            f"the text is not known to be in {language}, and translating needs an LLM. "
            "Leave language out, or set SUMMARIZE_BASE_URL and SUMMARIZE_MODEL on the server."
        )
    # In a thread, so that a long text does not stall other clients.
    return Summary(summary=await anyio.to_thread.run_sync(extract, text, max_length, style), method="extractive")
