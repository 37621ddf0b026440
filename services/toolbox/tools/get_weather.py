import functools
import os
from typing import Annotated

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from services.toolbox.tools._openweathermap import OpenWeatherMap
from services.toolbox.tools._weather import Units, Weather, sample_weather

READ_ONLY = True

# Kept between calls for the sake of its geocoding cache.
_service = functools.lru_cache(maxsize=1)(OpenWeatherMap)


async def get_weather(
    location: Annotated[str, Field(description="A city, such as Lisbon or Paris, FR.", max_length=200)],
    units: Annotated[Units, Field(description="metric: °C and m/s. imperial: °F and mph.")] = "metric",
    include_forecast: Annotated[bool, Field(description="Whether to add the next three days.")] = False,
) -> Weather:
    """Get a city's current temperature, conditions, humidity and wind, and optionally a three-day forecast."""
    if not location.strip():
        raise ToolError("location is empty")
    if key := os.environ.get("WEATHER_API_KEY", "").strip():
        base_url = os.environ.get("WEATHER_BASE_URL") or "https://api.openweathermap.org"
        return await _service(key, base_url).weather(location, units, include_forecast)
    return sample_weather(location, units, include_forecast)
