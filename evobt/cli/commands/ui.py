"""`evobt ui`"""

from typing import Annotated

import typer

DEFAULT_PORT = 8420


def ui(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any that is free.")
    ] = DEFAULT_PORT,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address.")
    ] = False,
) -> None:
    """Open the web app, on this machine alone. It works in the current folder."""
    from evobt.web.server import serve

    def announce(address: str) -> None:
        print(f"evobt is at {address} until you press Ctrl-C.", flush=True)

    serve(port, browser=not no_browser, announce=announce)
