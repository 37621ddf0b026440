"""Real weather, from OpenWeatherMap's geocoding, current weather and five-day forecast APIs."""

import time
from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mcp.server.mcpserver.exceptions import ToolError

from services.toolbox.tools._http import request_json
from services.toolbox.tools._weather import Day, Units, Weather

FORECAST_DAYS = 3
DAY_SECONDS = 86_400

_CAUSES = {
    401: "refused the key in WEATHER_API_KEY",
    404: "has no weather for that location",
    429: "is limiting requests: try again in a minute",
}


class _Place(NamedTuple):
    name: str
    lat: float
    lon: float


@dataclass
class OpenWeatherMap:
    key: str = field(repr=False)
    base_url: str
    seconds: float = 10
    max_places: int = 1000
    _places: OrderedDict[str, _Place] = field(default_factory=OrderedDict, init=False)

    async def weather(self, location: str, units: Units, include_forecast: bool) -> Weather:
        try:
            place = await self._find(location)
            query = {"lat": place.lat, "lon": place.lon, "units": units}
            now = await self._get("/data/2.5/weather", query)
            forecast = await self._get("/data/2.5/forecast", query) if include_forecast else None
            return Weather(
                location=place.name,
                units=units,
                temperature=now["main"]["temp"],
                conditions=now["weather"][0]["description"],
                humidity=now["main"]["humidity"],
                wind_speed=now["wind"]["speed"],
                forecast=_days(forecast, now.get("dt", time.time())) if include_forecast else [],
                source="OpenWeatherMap",
            )
        except (LookupError, TypeError, ValueError):
            raise ToolError("OpenWeatherMap sent an answer of an unexpected shape") from None

    async def _find(self, location: str) -> _Place:
        query = " ".join(location.casefold().split())
        if query not in self._places:
            matches = await self._get("/geo/1.0/direct", {"q": location, "limit": 1})
            if matches == []:
                raise ToolError(f"OpenWeatherMap knows no place named {location}")
            best = matches[0]
            self._places[query] = _Place(f"{best['name']}, {best['country']}", best["lat"], best["lon"])
        self._places.move_to_end(query)
        if len(self._places) > self.max_places:
            self._places.popitem(last=False)
        return self._places[query]

    async def _get(self, path: str, query: dict[str, Any]) -> Any:
        url = self.base_url.rstrip("/") + path
        params = query | {"appid": self.key}
        return await request_json("OpenWeatherMap", "GET", url, seconds=self.seconds, causes=_CAUSES, params=params)


def _days(forecast: Any, now: float) -> list[Day]:
    """Folds three-hour periods into the location's next calendar days."""
    offset = forecast["city"]["timezone"]
    today = int(now + offset) // DAY_SECONDS
    by_day = defaultdict(list)
    for period in forecast["list"]:
        by_day[(period["dt"] + offset) // DAY_SECONDS - today].append(period)
    return [
        Day(
            day=day,
            low=min(period["main"]["temp_min"] for period in periods),
            high=max(period["main"]["temp_max"] for period in periods),
            conditions=Counter(period["weather"][0]["description"] for period in periods).most_common(1)[0][0],
        )
        for day, periods in sorted(by_day.items())
        if 1 <= day <= FORECAST_DAYS
    ]
