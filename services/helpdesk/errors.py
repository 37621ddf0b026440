class HelpdeskError(Exception):
    """A refusal whose message is meant for the caller."""
