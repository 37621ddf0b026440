import re

from services.issuer.app import create_app
from services.serve import argument_parser, run_http

parser = argument_parser("issuer")
parser.add_argument("--url", help="in a container: the loopback address at which its port is published")
parser.add_argument("--token-lifetime", type=int, default=300, metavar="SECONDS", help="default: 300")
options = parser.parse_args()

host = f"[{options.host}]" if ":" in options.host else options.host
url = (options.url or f"http://{host}:{options.port}").removesuffix("/")
if not re.fullmatch(r"http://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", url):
    parser.error(f"{url} is not http on loopback; the issuer signs tokens for anyone who can reach it")
if options.token_lifetime < 1:
    parser.error("--token-lifetime must be at least 1")

run_http(create_app(url, options.token_lifetime), options.host, options.port)
