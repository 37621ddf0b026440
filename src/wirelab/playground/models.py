"""The LLMs that a browser may choose among. It names a provider and a model, never an address or a key."""

import contextlib

from wirelab.llm.errors import LLMSetupError
from wirelab.llm.settings import PROVIDERS, Settings, configured, environment, resolve


class Models:
    def __init__(self, provider: str | None = None, model: str | None = None, base_url: str | None = None) -> None:
        self._given = resolve(provider, model, base_url) if provider or model or base_url else None

    def first(self) -> str | None:
        """The provider to begin with."""
        with contextlib.suppress(LLMSetupError):
            return (self._given or resolve()).provider
        return None

    def ready(self) -> list[str]:
        return [*configured(), *([self._given.provider] if self._given else [])]

    def usual_model(self, provider: str) -> str:
        if self._given and self._given.provider == provider:
            return self._given.model
        return environment().get(f"{provider.upper()}_MODEL", PROVIDERS[provider].model)

    def settings(self, provider: str, model: str) -> Settings:
        """--base-url holds for its own provider only, so that it is never sent another's key."""
        base_url = self._given.base_url if self._given and self._given.provider == provider else None
        return resolve(model=f"{provider}:{model.strip() or self.usual_model(provider)}", base_url=base_url)
