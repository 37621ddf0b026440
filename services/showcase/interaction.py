"""Tools that need something from the client: elicitation, sampling and roots."""

import json
import uuid
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from mcp import MCPError, types
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from services.showcase.asking import ask, can_answer, form, interactive, sample
from services.showcase.catalog import READ_ONLY, catalog, is_stateless, require_revision

TEXT = {"type": "string"}
NAME = form("Who are you?", name=TEXT)
CONFIRM = form("Go ahead?", ok={"type": "boolean"})
GREETING = sample("Write a greeting.")
ROOTS = types.ListRootsRequest()

Handler = Callable[..., Awaitable[str]]


def _tool(*other_names: str) -> Callable[[Handler], None]:
    def register(handler: Handler) -> None:
        for name in (handler.__name__, *other_names):
            catalog.add_tool(interactive(handler), name, annotations=READ_ONLY, structured_output=False)

    return register


def _describe(answer: types.ElicitResult | types.CreateMessageResult | types.ListRootsResult) -> str:
    if isinstance(answer, types.ElicitResult):
        content = json.dumps(answer.content, ensure_ascii=False, sort_keys=True)
        return f"The user chose {answer.action}" + (f": {content}" if answer.content else "")
    if isinstance(answer, types.ListRootsResult):
        return "The roots are: " + (", ".join(str(root.uri) for root in answer.roots) or "none")
    said = answer.content.text if isinstance(answer.content, types.TextContent) else f"({answer.content.type})"
    return f"The model said: {said}"


async def _report(ctx: Context, **questions: types.InputRequest) -> str:
    if any(isinstance(question, types.ElicitRequest) for question in questions.values()):
        require_revision(ctx, "2025-06-18", "Elicitation")
    return "\n".join(map(_describe, (await ask(ctx, **questions)).values()))


async def _field(ctx: Context, key: str, question: types.ElicitRequest, name: str) -> Any:
    require_revision(ctx, "2025-06-18", "Elicitation")
    answer = (await ask(ctx, **{key: question}))[key]
    if answer.action != "accept":
        raise ToolError(f"the user chose {answer.action}")
    if name not in (answer.content or {}):
        raise ToolError(f"the user's answer has no {name}")
    return answer.content[name]


@_tool()
async def test_elicitation(message: Annotated[str, Field(description="What to show the user.")], ctx: Context) -> str:
    """Ask the user for a username and an email address."""
    return await _report(ctx, account=form(message, username=TEXT, email=TEXT))


@_tool()
async def test_elicitation_sep1034_defaults(ctx: Context) -> str:
    """Show a form with a default for each type of field."""
    require_revision(ctx, "2025-11-25", "A form with defaults")
    question = form(
        "Check these details.",
        optional=True,
        name={"type": "string", "default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    )
    return await _report(ctx, details=question)


@_tool()
async def test_elicitation_sep1330_enums(ctx: Context) -> str:
    """Show a form with each of the five kinds of choice."""
    require_revision(ctx, "2025-11-25", "A form with titled and multiple choices")
    plain = {"type": "string", "enum": ["option1", "option2", "option3"]}
    titled = [{"const": f"value{number}", "title": f"Value {number}"} for number in (1, 2, 3)]
    question = form(
        "Take your pick.",
        optional=True,
        untitledSingle=plain,
        titledSingle={"type": "string", "oneOf": titled},
        legacyEnum={"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
        untitledMulti={"type": "array", "items": plain},
        titledMulti={"type": "array", "items": {"anyOf": titled}},
    )
    return await _report(ctx, choices=question)


@_tool()
async def elicit_url(ctx: Context) -> str:
    """Ask the user to open a web page, as a server does for a payment or a sign-in."""
    require_revision(ctx, "2025-11-25", "URL elicitation")
    page = types.ElicitRequestURLParams(
        message="Sign in to go on.",
        url="https://example.com/sign-in",
        elicitation_id=None if is_stateless(ctx) else uuid.uuid4().hex,
    )
    return await _report(ctx, page=types.ElicitRequest(params=page))


@_tool()
async def test_sampling(prompt: Annotated[str, Field(description="What to ask the model.")], ctx: Context) -> str:
    """Put a prompt to the client's model."""
    return await _report(ctx, reply=sample(prompt))


@_tool("test_missing_capability")
async def test_input_required_result_sampling(ctx: Context) -> str:
    """Put a fixed question to the client's model. A client that did not declare sampling is refused."""
    return await _report(ctx, capital_question=sample("Which city is the capital of France?"))


@_tool("test_input_required_result_list_roots")
async def list_roots(ctx: Context) -> str:
    """Ask for the client's roots."""
    return await _report(ctx, client_roots=ROOTS)


@_tool("test_input_required_result_elicitation", "test_streaming_elicitation")
async def greet(ctx: Context) -> str:
    """Ask the user's name, and greet them by it."""
    return f"Hello, {await _field(ctx, 'user_name', NAME, 'name')}!"


@_tool("test_input_required_result_tampered_state")
async def test_input_required_result_request_state(ctx: Context) -> str:
    """Ask for confirmation, and insist that a stateless client returns the requestState unaltered."""
    report = await _report(ctx, confirm=CONFIRM)
    if is_stateless(ctx) and ctx.request_state is None:
        raise MCPError(types.INVALID_PARAMS, "The retry lacks the requestState that came with the question")
    return f"state-ok. {report}"


@_tool()
async def test_input_required_result_multiple_inputs(ctx: Context) -> str:
    """Ask the user, the model and for the roots, all in one round."""
    return await _report(ctx, user_name=NAME, greeting=GREETING, client_roots=ROOTS)


@_tool()
async def test_input_required_result_multi_round(ctx: Context) -> str:
    """Ask two questions, of which the second depends on the first."""
    name = await _field(ctx, "step1", NAME, "name")
    color = await _field(ctx, "step2", form(f"Which color do you like, {name}?", color=TEXT), "color")
    return f"{name} likes {color}."


@_tool()
async def test_input_required_result_capabilities(ctx: Context) -> str:
    """Ask only what the client has declared that it can answer."""
    questions: dict[str, types.InputRequest] = {"user_name": NAME, "greeting": GREETING, "client_roots": ROOTS}
    answerable = {name: question for name, question in questions.items() if can_answer(ctx, question)}
    return await _report(ctx, **answerable) or "The client can answer nothing."
