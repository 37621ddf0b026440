"""The flags that choose a model, for chat, eval and the playground."""

import click

from wirelab.llm.settings import ALIASES, PROVIDERS

provider_option = click.option(
    "--provider",
    type=click.Choice([*PROVIDERS, *ALIASES], case_sensitive=False),
    metavar="NAME",
    help=f"{', '.join(PROVIDERS)}. [default: found in the environment or .env]",
)
base_url_option = click.option(
    "--base-url", metavar="URL", help="The provider's address. Alone, it means an OpenAI-compatible server."
)
model_option = click.option(
    "--model", metavar="[PROVIDER:]MODEL", help="The model. [default: the provider's *_MODEL setting]"
)
