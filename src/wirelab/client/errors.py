"""The errors of `MCPClient`. A program can import them without waiting for the SDK."""


class MCPConnectionError(ConnectionError):
    """The server could not be started or reached, refused the client, or went away."""

    def __init__(self, message: str, *, may_have_run: bool = False) -> None:
        super().__init__(message)
        self.may_have_run = may_have_run
        """Whether the request may have reached the server and been acted on."""


class MCPTimeoutError(TimeoutError):
    """The server did not answer in time."""

    def __init__(self, message: str, *, may_have_run: bool = False) -> None:
        super().__init__(message)
        self.may_have_run = may_have_run
        """Whether the request may have reached the server and been acted on."""
