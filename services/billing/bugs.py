"""The bugs that BILLING_BUG can plant, to show that the suite or `fuzz` catches them."""

import os
import sys

KNOWN = ("wrong-unit", "hidden-failure", "no-commit", "no-tenant-filter", "double-charge", "no-timeout")
PLANTED = os.environ.get("BILLING_BUG", "")
if PLANTED and PLANTED not in KNOWN:
    sys.exit(f"billing: BILLING_BUG is one of {', '.join(KNOWN)}, not '{PLANTED}'")
