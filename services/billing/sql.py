"""The suite's hook. Reads {"query": ..., "values": [...]}, runs it on a connection of its own, and prints the rows."""

import json
import sys

from services.billing.database import Database

given = json.load(sys.stdin)
print(json.dumps(Database().execute(given["query"], given.get("values", ()))))
