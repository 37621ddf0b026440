"""A locustfile to run or to copy."""
