"""The web app. Only `serving` and `views` know Streamlit."""

from collections.abc import Callable, Sequence

from wirelab.lab.flags import ConnectionFlags


def run_playground(
    targets: Sequence[str],
    flags: ConnectionFlags,
    llm: tuple[str | None, str | None, str | None],
    address: tuple[str, int],
    on_ready: Callable[[str, bool], None],
) -> None:
    """Serves the pages until Ctrl-C. `llm` is the provider, the model and its base URL, where they were given."""
    from wirelab.playground.bench import Bench
    from wirelab.playground.models import Models
    from wirelab.playground.serving import serve

    with Bench(targets, flags, Models(*llm)) as bench:
        serve(bench, *address, on_ready)
