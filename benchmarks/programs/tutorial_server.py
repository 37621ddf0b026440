"""A sentiment server as tutorials write it. Each flag changes one thing."""

import argparse

import uvicorn
from mcp.server import MCPServer
from textblob import TextBlob  # type: ignore[import-untyped]

parser = argparse.ArgumentParser()
parser.add_argument("--port", type=int)
for flag in ("--quiet", "--uvloop", "--async-tool", "--json-response"):
    parser.add_argument(flag, action="store_true")
options = parser.parse_args()

server = MCPServer("sentiment", log_level="WARNING" if options.quiet else "INFO")


def analyse(text: str) -> dict[str, float | str]:
    polarity, subjectivity = TextBlob(text).sentiment
    assessment = "positive" if polarity > 0 else "negative" if polarity < 0 else "neutral"
    return {"polarity": round(polarity, 2), "subjectivity": round(subjectivity, 2), "assessment": assessment}


async def analyse_in_the_loop(text: str) -> dict[str, float | str]:
    return analyse(text)


analyse("good")  # threads that meet the lexicon half loaded get wrong scores, which would fail the load test
server.add_tool(analyse_in_the_loop if options.async_tool else analyse, name="sentiment_analysis")
# As `server.run("streamable-http")` does where only the SDK is installed, which brings neither uvloop nor httptools.
uvicorn.run(
    server.streamable_http_app(json_response=options.json_response),
    port=options.port,
    log_level=server.settings.log_level.lower(),
    loop="uvloop" if options.uvloop else "asyncio",
    http="httptools" if options.uvloop else "h11",
)
