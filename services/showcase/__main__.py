from starlette.types import ASGIApp

from services.serve import serve
from services.showcase.batches import BatchLayer
from services.showcase.resumption import SessionEventStore
from services.showcase.server import server
from services.showcase.version_header import VersionHeaderLayer

events = SessionEventStore()


def wrap(app: ASGIApp, endpoint: str) -> ASGIApp:
    if endpoint == "/sse":
        return BatchLayer(app)
    return BatchLayer(VersionHeaderLayer(events.around(app)))


serve(server, event_store=events, retry_interval=100, wrap=wrap)
