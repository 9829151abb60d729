"""`bothworlds serve`."""

from typing import Annotated

import typer


def serve(
    store: Annotated[
        str | None, typer.Argument(metavar="STORE", help="A SQLite file, or a postgresql:// URL.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    host: Annotated[str, typer.Option(help="A non-loopback address needs a token.")] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(
            envvar="BOTHWORLDS_TOKEN",
            help="The bearer token for all routes. Prefer the environment variable.",
        ),
    ] = None,
    decision_token: Annotated[
        str | None,
        typer.Option(
            envvar="BOTHWORLDS_DECISION_TOKEN",
            help="A second token, for application servers, that can only decide and track.",
        ),
    ] = None,
    root_path: Annotated[
        str, typer.Option(help="The path prefix that a reverse proxy forwards.", metavar="/PREFIX")
    ] = "",
    demo: Annotated[
        bool, typer.Option("--demo", help="Serve simulated traffic from a temporary store.")
    ] = False,
) -> None:
    """Serve a store's experiments over HTTP, with a dashboard."""
    if demo == (store is not None):
        raise ValueError("give either a STORE, such as site.db, or --demo, which uses its own")
    try:
        from bothworlds.server.process import serve_store
    except ModuleNotFoundError as error:
        raise ValueError(f"{error.name} is missing: pip install 'bothworlds[server]'") from None
    serve_store(store, host, port, token=token, decision_token=decision_token, root_path=root_path)
