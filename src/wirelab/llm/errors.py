class LLMError(Exception):
    """A provider refused, failed or could not be reached. The message never holds the key."""


class LLMSetupError(LLMError):
    """No provider is configured, a setting is wrong, or the provider's SDK is not installed."""
