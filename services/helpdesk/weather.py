"""Sample weather, which is the same on every call so that a scenario can expect it."""

from dataclasses import dataclass

from services.helpdesk.errors import HelpdeskError


@dataclass(frozen=True)
class Weather:
    """The temperature is in degrees Celsius."""

    city: str
    temperature: int
    conditions: str
    source: str = "sample data"


_SAMPLES = [
    Weather("Berlin", 11, "overcast"),
    Weather("London", 14, "light rain"),
    Weather("New York", 18, "partly cloudy"),
    Weather("Paris", 17, "sunny"),
    Weather("San Francisco", 16, "fog"),
    Weather("São Paulo", 26, "thunderstorms"),
    Weather("Sydney", 24, "sunny"),
    Weather("Tokyo", 21, "clear"),
]


def get_weather(city: str) -> Weather:
    for sample in _SAMPLES:
        if sample.city.casefold() == city.strip().casefold():
            return sample
    raise HelpdeskError(f"no sample weather for {city!r}; try {', '.join(sample.city for sample in _SAMPLES)}")
