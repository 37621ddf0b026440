"""The errors of the LLM layer."""

from collections.abc import Sequence

from wirelab._util.errors import UNREACHABLE, InputError, WirelabError


class LLMError(WirelabError):
    """A provider refused, failed or could not be reached. The message never holds the key."""

    exit_status = UNREACHABLE


class LLMSetupError(InputError, LLMError):
    """No provider is configured, a setting is wrong, or the provider's SDK is not installed."""


class ToolsRejected(LLMError):
    """The provider will not take these tools. The request may succeed without them."""

    def __init__(self, message: str, aliases: Sequence[str]) -> None:
        super().__init__(message)
        self.aliases = aliases


class ProviderError(Exception):
    """One failed request, whichever SDK made it. `LanguageModel` retries it, or turns it into an `LLMError`."""

    def __init__(
        self, message: str, status: int | None = None, *, temporary: bool = False, retry_after: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.temporary = temporary
        self.retry_after = retry_after
