from services.sentiment.server import server
from services.serve import serve

# The tool sends no progress, so a reply needs no event stream.
serve(server, json_response=True)
