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
    from wirelab.playground.serving import serve
    from wirelab.playground.workspace import ModelMenu, Workspace

    with Workspace(targets, flags, ModelMenu(*llm)) as workspace:
        serve(workspace, *address, on_ready)
