"""An MCP server over the recipe API of openapi.yaml. It reads RECIPES_URL and RECIPES_TOKEN.

A bug of ../bugs.yaml is on when its id is among the arguments.
"""

import asyncio
import base64
import json
import logging
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import quote, quote_plus
from weakref import WeakValueDictionary

import httpx2
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ImageContent, TextContent, ToolAnnotations
from pydantic import BaseModel, ConfigDict, Field, ValidationError, with_config
from typing_extensions import TypedDict

URL = os.environ.get("RECIPES_URL", "https://recipes.example.com").rstrip("/")
TOKEN = os.environ.get("RECIPES_TOKEN", "")
DEADLINE_SECONDS = 8
MAX_RETRY_SECONDS = 2
MAX_BYTES = 5_000_000
MAX_PAGES = 50
UNSURE = " The change may have been made: check before you try again."

READS = ToolAnnotations(read_only_hint=True)
ADDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, idempotent_hint=False)
CHANGES = ToolAnnotations(read_only_hint=False, destructive_hint=True, idempotent_hint=True)

server = MCPServer("recipes", version="1.0.0", log_level="WARNING")
client = httpx2.AsyncClient(timeout=DEADLINE_SECONDS)
edits: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
# The API takes its key in the query, and the client logs each address at INFO.
logging.getLogger("httpx2").setLevel(logging.WARNING)

Id = Annotated[str, Field(min_length=1, max_length=200)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Text = Annotated[str, Field(min_length=1, max_length=5000)]
Servings = Annotated[int, Field(ge=1, le=100)]
Minutes = Annotated[int, Field(ge=0, le=10_000)]
Limit = Annotated[int, Field(ge=1, le=100, description="The most items on one page.")]
Cursor = Annotated[str, Field(max_length=2000, description="The next_cursor of the page before. Empty for the first.")]
Item = TypeVar("Item")
Model = TypeVar("Model", bound=BaseModel)


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next_cursor: str | None


class Source(BaseModel):
    name: str
    url: str | None = None


class History(BaseModel):
    created_by: str
    created_at: str


class Recipe(BaseModel):
    id: str
    version: int
    title: str
    description: str | None = None
    servings: int | None = None
    prep_minutes: int | None = None
    ingredients: list[str] = []
    tags: list[str] = []


class StoredRecipe(Recipe):
    source: Source | None = None
    history: History | None = None


class RecipeDetails(Recipe):
    source_name: str | None
    source_url: str | None
    created_by: str | None
    created_at: str | None


@with_config(ConfigDict(extra="forbid"))
class Changes(TypedDict, total=False):
    title: Name
    description: Text | None
    servings: Servings | None
    prep_minutes: Minutes | None
    ingredients: list[Name]
    tags: list[Name]


class Cookbook(BaseModel):
    id: str
    name: str
    recipe_count: int


class Cookbooks(BaseModel):
    cookbooks: list[Cookbook]


class Tag(BaseModel):
    name: str
    recipe_count: int
    description: str | None = None


class Comment(BaseModel):
    id: str
    text: str
    author: str | None
    created_at: str


class Meal(BaseModel):
    id: str
    recipe_id: str | None
    served_at: str
    note: str | None = None


class Nutrition(BaseModel):
    calories: float
    protein_grams: float | None
    fat_grams: float | None
    fibre_grams: float | None = None


@dataclass
class Answer:
    status: int
    headers: httpx2.Headers
    body: bytes
    url: str
    wrote: bool


class Refused(ToolError):
    """The API answered with a status other than 2xx."""

    def __init__(self, answer: Answer) -> None:
        message = f"The recipe API answered {answer.status}{reason(answer.body)}."
        if wait := answer.headers.get("retry-after"):
            message += f" Retry after: {redact(wait)[:40]}."
        super().__init__(message + (UNSURE if answer.wrote and answer.status >= 500 else ""))
        self.answer = answer


def bug(name: str) -> bool:
    return name in sys.argv[1:]


def redact(text: str) -> str:
    for form in (TOKEN, quote(TOKEN, safe=""), quote_plus(TOKEN)):
        text = text.replace(form, "[redacted]")
    return text


def reason(body: bytes) -> str:
    try:
        message = json.loads(body)["message"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return ""
    return ": " + redact(str(message))[:300].encode(errors="replace").decode().rstrip(".")


def segment(value: str) -> str:
    if value in {".", ".."}:
        raise ToolError(f"{value!r} cannot be an id or a name.")
    return quote(value, safe="")


async def exchange(method: str, path: str, query: Mapping[str, str | int], body: object) -> Answer:
    params = {**query, "api_key": TOKEN}
    async with client.stream(method, URL + path, params=params, json=body) as response:
        content = bytearray()
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > MAX_BYTES:
                raise ToolError("The recipe API's answer is over 5 MB." + ("" if method == "GET" else UNSURE))
        return Answer(response.status_code, response.headers, bytes(content), str(response.url), method != "GET")


async def send(
    method: str, path: str, query: Mapping[str, str | int | None] | None = None, body: object = None
) -> Answer:
    """Make one request. Only a read is tried again, once, and only when the API asks for a short wait."""
    given = {key: value for key, value in (query or {}).items() if value is not None}
    unsure = "" if method == "GET" else UNSURE
    try:
        async with asyncio.timeout(DEADLINE_SECONDS):
            answer = await exchange(method, path, given, body)
            wait = answer.headers.get("retry-after", "")
            if method == "GET" and answer.status in {429, 503} and wait in map(str, range(MAX_RETRY_SECONDS + 1)):
                await asyncio.sleep(int(wait))
                answer = await exchange(method, path, given, body)
    except (httpx2.ConnectError, httpx2.UnsupportedProtocol):
        raise ToolError("The recipe API cannot be reached. Nothing was sent.") from None
    except (httpx2.InvalidURL, UnicodeError):
        raise ToolError("The arguments cannot be put in a request. Nothing was sent.") from None
    except (TimeoutError, httpx2.TimeoutException):
        raise ToolError(f"The recipe API did not answer in {DEADLINE_SECONDS} seconds.{unsure}") from None
    except httpx2.HTTPError:
        raise ToolError(f"The connection to the recipe API broke.{unsure}") from None
    if not 200 <= answer.status < 300:
        raise Refused(answer)
    return answer


def parse(model: type[Model], answer: Answer) -> Model:
    try:
        return model.model_validate_json(answer.body)
    except ValidationError:
        unsure = UNSURE if answer.wrote else ""
        raise ToolError(f"The recipe API's answer is not in the form that it documents.{unsure}") from None


@server.tool(annotations=READS)
async def search_recipes(
    query: Annotated[str, Field(max_length=200, description="Words to look for. Blank matches every recipe.")] = "",
    tag: Annotated[str | None, Field(max_length=200, description="Only with this tag. Blank means any.")] = None,
    limit: Limit = 20,
    cursor: Cursor = "",
) -> Page[Recipe]:
    """Find recipes by words in their title or ingredients, and by tag. Gives one page."""
    params: dict[str, str | int | None] = {"limit": limit, "cursor": cursor or None}
    if query.strip() and not bug("query-not-sent"):
        params["q"] = query
    if (tag and tag.strip()) or bug("blank-filter-sent"):
        params["tag"] = tag
    return parse(Page[Recipe], await send("GET", "/recipes", params))


@server.tool(annotations=READS)
async def get_recipe(recipe_id: Id) -> RecipeDetails:
    """Get one recipe, with where it is from, who added it and when."""
    params = {} if bug("history-not-asked-for") else {"expand": "history"}
    recipe = parse(StoredRecipe, await send("GET", f"/recipes/{segment(recipe_id)}", params))
    fields = recipe.model_dump()
    source = fields.get("source", {}) if bug("null-source-crashes") else fields["source"] or {}
    history = fields["history"] or {}
    return RecipeDetails(
        **recipe.model_dump(exclude={"source", "history"}),
        source_name=source.get("name"),
        source_url=source.get("url"),
        created_by=history.get("created_by"),
        created_at=history.get("created_at"),
    )


@server.tool(annotations=ADDS)
async def create_recipe(
    title: Name,
    ingredients: list[Name],
    description: Annotated[str, Field(max_length=5000)] = "",
    servings: Servings | None = None,
    prep_minutes: Minutes | None = None,
    tags: list[Name] | None = None,
) -> Recipe:
    """Add a recipe to the collection."""
    fields: dict[str, Any] = {
        "title": title,
        "ingredients": ingredients,
        "description": description or None,
        "servings": servings,
        "preparation_time" if bug("wrong-field-name") else "prep_minutes": prep_minutes,
        "tags": tags,
    }
    body = {key: value for key, value in fields.items() if value is not None}
    if bug("created-twice"):
        await send("POST", "/recipes", body=body)
    return parse(Recipe, await send("POST", "/recipes", body=body))


@server.tool(annotations=CHANGES)
async def update_recipe(recipe_id: Id, changes: Changes) -> Recipe:
    """Change some fields of a recipe. A field that is left out keeps its value, and null clears one."""
    path = f"/recipes/{segment(recipe_id)}"
    lock = edits.setdefault(recipe_id, asyncio.Lock())
    async with lock:
        current = parse(Recipe, await send("GET", path))
        kept = current.model_dump(exclude={"id"})
        if all(kept[key] == value for key, value in changes.items()):
            return current
        if bug("update-erases-the-rest"):
            kept = {"title": current.title, "version": current.version}
        return parse(Recipe, await send("PUT", path, body={**kept, **changes}))


@server.tool(annotations=CHANGES)
async def delete_recipe(recipe_id: Id) -> str:
    """Delete a recipe and its comments for good. It is an error if there is no such recipe."""
    try:
        await send("DELETE", f"/recipes/{segment(recipe_id)}")
    except Refused as error:
        if not (bug("missing-reported-deleted") and error.answer.status == 404):
            raise
    return f"Deleted recipe {recipe_id}."


@server.tool(annotations=READS, structured_output=False)
async def get_recipe_photo(recipe_id: Id) -> list[TextContent | ImageContent]:
    """Get a recipe's photo as an image, with its type and size."""
    answer = await send("GET", f"/recipes/{segment(recipe_id)}/photo")
    kind = answer.headers.get("content-type", "").partition(";")[0].strip().lower()
    if not kind.startswith("image/") or not answer.body:
        raise ToolError("The recipe API's answer is not an image.")
    about = TextContent(type="text", text=json.dumps({"type": kind, "bytes": len(answer.body)}))
    if bug("photo-left-out"):
        return [about]
    return [about, ImageContent(type="image", data=base64.b64encode(answer.body).decode(), mime_type=kind)]


@server.tool(annotations=READS)
async def get_nutrition(recipe_id: Id) -> Nutrition:
    """Get the calories and nutrients in one serving of a recipe. A nutrient that is not known is null."""
    try:
        return parse(Nutrition, await send("GET", f"/recipes/{segment(recipe_id)}/nutrition"))
    except Refused as error:
        if bug("key-in-error"):
            raise ToolError(f"Status {error.answer.status} from {error.answer.url}") from None
        raise


@server.tool(annotations=READS)
async def list_comments(recipe_id: Id, limit: Limit = 20, cursor: Cursor = "") -> Page[Comment]:
    """List the comments on a recipe, oldest first. Gives one page."""
    path = f"/recipes/{segment(recipe_id)}/comments"
    page = parse(Page[Comment], await send("GET", path, {"limit": limit, "cursor": cursor or None}))
    if bug("first-comment-only"):
        del page.items[1:]
    return page


@server.tool(annotations=ADDS)
async def add_comment(recipe_id: Id, text: Text) -> Comment:
    """Add a comment to a recipe."""
    collection = "recipe" if bug("singular-path") else "recipes"
    return parse(Comment, await send("POST", f"/{collection}/{segment(recipe_id)}/comments", body={"text": text}))


async def all_cookbooks() -> list[Cookbook]:
    found: list[Cookbook] = []
    seen: set[str] = set()
    cursor = None
    while len(seen) < MAX_PAGES:
        page = parse(Page[Cookbook], await send("GET", "/cookbooks", {"limit": 100, "cursor": cursor}))
        found += page.items
        if not (cursor := page.next_cursor):
            return found
        if cursor in seen:
            raise ToolError("The recipe API gave the same cursor twice.")
        seen.add(cursor)
    raise ToolError(f"The recipe API has more than {MAX_PAGES} pages of cookbooks.")


@server.tool(annotations=READS)
async def list_cookbooks() -> Cookbooks:
    """List all the cookbooks."""
    try:
        return Cookbooks(cookbooks=await all_cookbooks())
    except ToolError:
        if bug("failure-as-empty-list"):
            return Cookbooks(cookbooks=[])
        raise


@server.tool(annotations=READS)
async def get_tag(name: Name) -> Tag:
    """Get a tag's description, and how many recipes have it."""
    return parse(Tag, await send("GET", f"/tags/{name if bug('name-not-escaped') else segment(name)}"))


@server.tool(annotations=READS)
async def list_meals(first_day: date, last_day: date, limit: Limit = 20, cursor: Cursor = "") -> Page[Meal]:
    """List the planned meals from first_day to last_day, both included, in UTC. Gives one page."""
    if last_day < first_day:
        raise ToolError("last_day is before first_day.")
    start = datetime.combine(first_day, time.min, UTC)
    end = datetime.combine(last_day, time.min if bug("last-day-left-out") else time.max, UTC)
    params = {"from": start.isoformat(), "to": end.isoformat(), "cursor": cursor or None}
    return parse(Page[Meal], await send("GET", "/meals", {**params, "limit": limit}))


if __name__ == "__main__":
    if not TOKEN:
        sys.exit("Set RECIPES_TOKEN to a key of the recipe API.")
    server.run()
