"""A stub or a relay in a process of its own, for a lab that stays up. Usage: stub PORT"""

import json
import os
import sys

from wirelab.lab.upstream.api import Api
from wirelab.lab.upstream.relay import Relay
from wirelab.lab.upstream.relays import API_VARIABLE

if __name__ == "__main__":
    Relay(Api(*json.loads(os.environ[API_VARIABLE])), int(sys.argv[1])).serve()
