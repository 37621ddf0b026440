"""A calendar, with cursors and a prompt. It refuses with JSON-RPC errors. Its arguments name the bugs to switch on."""

import base64
import calendar
import itertools
import json
import sys
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, available_timezones

from mcp import MCPError
from mcp.server import MCPServer
from mcp.types import INVALID_PARAMS, ToolAnnotations
from pydantic import BaseModel, Field

BUGS = sys.argv[1:]
READS = ToolAnnotations(read_only_hint=True)
ZONES = available_timezones()
Moment = Annotated[datetime, Field(description="ISO 8601. Without an offset it is taken as UTC.")]
Zone = Annotated[str, Field(description="An IANA time zone, such as 'Europe/Lisbon'.")]


class Event(BaseModel):
    event_id: str
    title: str
    start: datetime
    minutes: int
    location: str | None


class Page(BaseModel):
    events: list[Event]
    next_cursor: str | None


class Place(BaseModel):
    location: str


server = MCPServer("agenda", version="1.0.0")
events: dict[str, Event] = {}
numbers = itertools.count(1)


def refuse(message: str) -> MCPError:
    return MCPError(INVALID_PARAMS, message)


def aware(moment: datetime) -> datetime:
    if not 1900 <= moment.year <= 2200:
        raise refuse("only the years 1900 to 2200 are supported")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def find(event_id: str) -> Event:
    if event_id not in events:
        raise refuse(f"unknown event: {event_id[:40]}")
    return events[event_id]


@server.tool()
async def create_event(
    title: Annotated[str, Field(min_length=1, max_length=100)],
    start: Moment,
    minutes: Annotated[int, Field(ge=5, le=1440)] = 30,
    location: Annotated[str, Field(max_length=100)] | None = None,
) -> Event:
    """Put an event in the calendar."""
    begins = aware(start)
    event = Event(event_id=f"evt_{next(numbers):06}", title=title, start=begins, minutes=minutes, location=location)
    events[event.event_id] = event
    return event


@server.tool(annotations=READS)
async def get_event(event_id: str) -> Event:
    """Get one event."""
    return find(event_id)


@server.tool(annotations=READS)
async def get_location(event_id: str) -> Place:
    """Say where an event takes place; "online" if it has no location."""
    location = find(event_id).location
    if "null-in-output" in BUGS:
        return Place.model_construct(location=location)
    return Place(location="online" if location is None else location)


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
async def cancel_event(event_id: str) -> str:
    """Remove an event from the calendar."""
    del events[find(event_id).event_id]
    return "Cancelled."


@server.tool(annotations=READS)
async def list_events(
    after: Moment | None = None,
    limit: Annotated[int, Field(ge=1, le=50)] = 10,
    cursor: Annotated[str | None, Field(description="The next_cursor of the page before.")] = None,
) -> Page:
    """List events in the order of their creation, optionally only those that start after a time."""
    found = list(events.values())
    if after:
        earliest = after if "naive-time" in BUGS else aware(after)
        found = [event for event in found if event.start > earliest]
    if cursor:
        try:
            last = json.loads(base64.urlsafe_b64decode(cursor))["last"]
            found = [event for event in found if event.event_id > last]
        except (ValueError, KeyError, TypeError):
            if "garbled-cursor" in BUGS:
                raise
            raise refuse("Invalid cursor") from None
    if len(found) <= limit:
        return Page(events=found, next_cursor=None)
    position = json.dumps({"last": found[limit if "page-skips-one" in BUGS else limit - 1].event_id})
    return Page(events=found[:limit], next_cursor=base64.urlsafe_b64encode(position.encode()).decode())


@server.tool(annotations=READS, structured_output=False)
async def export_event(event_id: str, format: Literal["text", "json"] = "text", include_end: bool = False) -> str:
    """Write an event out, to paste elsewhere."""
    event = find(event_id)
    fields: dict[str, object] = {"title": event.title, "start": event.start.isoformat()}
    if include_end:
        end = event.start + timedelta(minutes=event.minutes)
        fields["end"] = end if "time-not-serializable" in BUGS else end.isoformat()
    return json.dumps(fields) if format == "json" else "\n".join(f"{key}: {value}" for key, value in fields.items())


@server.tool(annotations=READS)
async def convert_time(time: Moment, zone: Zone) -> str:
    """Give a time as the clocks of another zone show it."""
    if zone not in ZONES and "unknown-zone" not in BUGS:
        raise refuse(f"No time zone is called {zone[:40]!r}")
    return aware(time).astimezone(ZoneInfo(zone)).isoformat()


@server.tool(annotations=READS)
async def add_months(day: date, months: Annotated[int, Field(ge=-120, le=120)]) -> date:
    """The same day so many months later, or that month's last day if it is shorter."""
    aware(datetime(day.year, 1, 1))
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    last = 31 if "short-month" in BUGS else calendar.monthrange(year, month + 1)[1]
    return date(year, month + 1, min(day.day, last))


@server.prompt()
def plan_week(goal: str, tone: str | None = None) -> str:
    """Ask for a plan of the week, around the events in the calendar."""
    voice = tone if "prompt-needs-optional" in BUGS else tone or "plain"
    return f"In a {voice.lower()} tone, plan my week around {len(events)} events. My goal: {goal}"  # type: ignore[union-attr]


if __name__ == "__main__":
    server.run()
