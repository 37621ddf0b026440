"""A weather report, and the sample reports given when there is no API key."""

from typing import Literal

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

Units = Literal["metric", "imperial"]


class Day(BaseModel):
    day: int = Field(description="Days from today, by the location's clock.")
    low: float
    high: float
    conditions: str


class Weather(BaseModel):
    location: str
    units: Units = Field(description="metric: °C and m/s. imperial: °F and mph.")
    temperature: float
    conditions: str
    humidity: int = Field(description="Percent.")
    wind_speed: float
    forecast: list[Day] = Field(description="Empty unless include_forecast is set.")
    source: Literal["OpenWeatherMap", "sample data"] = Field(description="Sample data is made up, not real weather.")


# Country, °C, conditions, humidity, wind in m/s, and the low, high and conditions of three days.
_SAMPLES = {
    "Lisbon": ("PT", 21, "clear sky", 55, 4.0, [(15, 23, "clear sky"), (16, 24, "clear sky"), (15, 21, "few clouds")]),
    "London": ("GB", 12, "light rain", 82, 5.5, [(8, 13, "light rain"), (7, 12, "overcast"), (6, 14, "few clouds")]),
    "New York": ("US", 17, "few clouds", 60, 6.0, [(11, 19, "few clouds"), (13, 20, "rain"), (9, 16, "clear sky")]),
    "Paris": ("FR", 15, "overcast", 70, 3.5, [(9, 16, "overcast"), (10, 17, "light rain"), (8, 18, "clear sky")]),
    "São Paulo": ("BR", 26, "thunderstorm", 78, 2.5, [(19, 28, "rain"), (18, 27, "rain"), (18, 29, "few clouds")]),
    "Sydney": ("AU", 24, "clear sky", 58, 7.0, [(18, 26, "clear sky"), (19, 28, "clear sky"), (17, 22, "rain")]),
    "Tokyo": ("JP", 19, "mist", 75, 2.0, [(14, 21, "few clouds"), (15, 22, "clear sky"), (16, 20, "light rain")]),
}


def sample_weather(location: str, units: Units, include_forecast: bool) -> Weather:
    def degrees(celsius: float) -> float:
        return celsius if units == "metric" else round(celsius * 9 / 5 + 32, 1)

    wanted = [part.strip() for part in location.casefold().split(",")]
    for city, (country, celsius, conditions, humidity, wind, days) in _SAMPLES.items():
        if wanted in ([city.casefold()], [city.casefold(), country.casefold()]):
            return Weather(
                location=f"{city}, {country}",
                units=units,
                temperature=degrees(celsius),
                conditions=conditions,
                humidity=humidity,
                wind_speed=wind if units == "metric" else round(wind * 3600 / 1609.344, 1),
                forecast=[
                    Day(day=number, low=degrees(low), high=degrees(high), conditions=outlook)
                    for number, (low, high, outlook) in enumerate(days if include_forecast else [], 1)
                ],
                source="sample data",
            )
    raise ToolError(
        f"there is no sample data for {location}, only for {', '.join(_SAMPLES)}. "
        "Set WEATHER_API_KEY on the server for real weather."
    )
