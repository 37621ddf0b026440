"""Resources, resource templates and prompts, and the completion of their arguments."""

import json
from typing import Annotated, Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.mcpserver import Context, Image
from pydantic import Field

from services.showcase.asking import ask, form, interactive
from services.showcase.catalog import catalog
from services.showcase.content import IMAGE, PNG, embedded

MAX_COMPLETIONS = 100
CITIES = {"France": ["Lyon", "Marseille", "Paris"], "Portugal": ["Lisbon", "Porto"], "Poland": ["Kraków", "Warsaw"]}


@catalog.resource("test://static-text", mime_type="text/plain")
async def static_text() -> str:
    """A line of text."""
    return "Text that never changes."


@catalog.resource("test://static-binary", mime_type="image/png")
async def static_binary() -> bytes:
    """One red pixel."""
    return PNG


@catalog.resource("test://cities", mime_type="application/json")
async def cities() -> str:
    """The countries and cities that completion offers."""
    return json.dumps(CITIES, ensure_ascii=False)


@catalog.resource("test://template/{id}/data", mime_type="application/json")
async def record(id: str) -> str:
    """A record for any id."""
    return json.dumps({"id": id}, ensure_ascii=False)


@catalog.prompt()
async def test_simple_prompt() -> str:
    """A prompt without arguments."""
    return "Say hello."


@catalog.prompt()
async def test_prompt_with_arguments(
    arg1: Annotated[str, Field(description="A country.")], arg2: Annotated[str, Field(description="A city in it.")]
) -> str:
    """A prompt with two required arguments, both of which can be completed."""
    return f"Plan a day in {arg2}, {arg1}."


@catalog.prompt()
async def test_prompt_with_embedded_resource(
    resourceUri: Annotated[str, Field(description="The URI to give the resource.")],
) -> list[types.EmbeddedResource | str]:
    """A prompt that carries a resource."""
    return [embedded(resourceUri, "A resource that travels inside a prompt."), "Summarize that resource."]


@catalog.prompt()
async def test_prompt_with_image() -> list[Image | str]:
    """A prompt that carries an image."""
    return [IMAGE, "Describe that image."]


@catalog.prompt()
@interactive
async def test_input_required_result_prompt(ctx: Context) -> str:
    """A prompt that first asks the user for its subject."""
    answers = await ask(ctx, user_context=form("What is the prompt about?", context={"type": "string"}))
    return f"Tell me about {(answers['user_context'].content or {}).get('context', 'anything')}."


async def complete(_: ServerRequestContext[Any], params: types.CompleteRequestParams) -> types.CompleteResult:
    prefix = params.argument.value.casefold()
    values = [value for value in await _candidates(params) if value.casefold().startswith(prefix)]
    return types.CompleteResult(
        completion=types.Completion(
            values=values[:MAX_COMPLETIONS], total=len(values), has_more=len(values) > MAX_COMPLETIONS
        )
    )


async def _candidates(params: types.CompleteRequestParams) -> list[str]:
    owner = params.ref.name if isinstance(params.ref, types.PromptReference) else params.ref.uri
    filled_in = (params.context and params.context.arguments) or {}
    match owner, params.argument.name:
        case "test_prompt_with_arguments", "arg1":
            return sorted(CITIES)
        case "test_prompt_with_arguments", "arg2":
            countries = [filled_in["arg1"]] if "arg1" in filled_in else list(CITIES)
            return sorted(city for country in countries for city in CITIES.get(country, []))
        case "test://template/{id}/data", "id":
            return [str(number) for number in range(1, 251)]
    if isinstance(params.ref, types.PromptReference) and all(p.name != owner for p in await catalog.list_prompts()):
        raise MCPError(types.INVALID_PARAMS, f"Unknown prompt: {owner}")
    return []
