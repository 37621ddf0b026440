from wirelab._util.errors import UNREACHABLE, InputError, WirelabError


class LLMError(WirelabError):
    """A provider refused, failed or could not be reached. The message never holds the key."""

    exit_status = UNREACHABLE


class LLMSetupError(InputError, LLMError):
    """No provider is configured, a setting is wrong, or the provider's SDK is not installed."""
