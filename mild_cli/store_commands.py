"""`mild backup` and `mild restore`. They find the database as the controller does."""

import os
import time
from pathlib import Path
from typing import Annotated

import typer

from mild_runtime.store.folder import DATABASE_FILE, file_url, make_private, state_path

commands = typer.Typer()


@commands.command()
def backup(file: Annotated[Path, typer.Argument(help="A new file.")]) -> None:
    """Copy the database in MILD_STATE_DIR, or at MILD_DATABASE_URL, to a file, even while it is in use."""
    from mild_runtime.store.backup import back_up

    url = os.environ.get("MILD_DATABASE_URL") or file_url(_folder() / DATABASE_FILE)
    print(f"{back_up(url, file)} rows are in {file}")


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(help="From `mild backup`, of SQLite or of PostgreSQL.")],
    replace: Annotated[bool, typer.Option("--replace", help="Discard what the database holds.")] = False,
) -> None:
    """Fill the database from a backup. A running controller starts again from it."""
    from mild_runtime.store import backup

    url = os.environ.get("MILD_DATABASE_URL") or file_url(make_private(_folder()) / DATABASE_FILE)
    print(f"{backup.restore(file, url, replace, time.time(), 'mild restore')} rows are restored")


def _folder() -> Path:
    return state_path(os.environ.get("MILD_STATE_DIR"))
