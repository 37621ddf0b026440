"""Talks to the providers through pydantic-ai. Nothing else imports that library or an SDK, as they are slow to load.

`request` makes one request. `openai`, `anthropic` and `gemini` each have a `build`, which sets up the library's model.
"""

from dataclasses import dataclass

# Sent to a server that needs no key. With none at all, an SDK would go looking for the user's real one.
NO_KEY = "none"


@dataclass
class Dialect:
    """How to word requests to one server. It starts from the address, and changes as HTTP 400 replies ask."""

    responses_api: bool = False
    max_completion_tokens: bool = False  # OpenAI's newer models refuse `max_tokens`; Ollama ignores the new name
    can_force_call: bool = True

    def adapt_to(self, rejection: str) -> bool:
        """Changes as the message of an HTTP 400 asks. False if it asks for nothing known."""
        if "v1/responses" in rejection:
            self.responses_api = True
        elif "max_completion_tokens" in rejection and "'max_tokens'" in rejection:
            self.max_completion_tokens = True
        elif "tool_choice" in rejection:  # as when a model is thinking; the tool loop then asks in words
            self.can_force_call = False
        else:
            return False
        return True
