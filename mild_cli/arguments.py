"""What the operator's commands take, and how it is completed."""

import re
import sys
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from mild_cli.client import Controller
from mild_cli.failures import Failed
from mild_runtime.errors import InputError

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. Nothing is asked without a terminal.")]
Limit = Annotated[int, typer.Option("--limit", "-n", min=1, help="At most this many, the newest first.")]
Comment = Annotated[str, typer.Option("--comment", "-c", help="Why, for the next person.")]
Lasting = Annotated[str, typer.Option("--for", metavar="DURATION", help="Such as 30min, 2h or 7d.")]
Starting = Annotated[
    str | None, typer.Option("--start", metavar="TIME", help="Such as '2027-01-31 22:00', or 2h from now.")
]
Past = Annotated[
    str | None, typer.Option(metavar="TIME", help="Such as '2027-01-31 22:00', or 2h for 2h ago.")
]

_SHELL_WORD = re.compile(r"\w[\w.@+:/-]*")
_COMPLETION_S = 1.0


class _Resource(TyperGroup):
    """`mild intents` is `mild intents list`, and `mild intents web` is `mild intents show web`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing and not (args and args[0] in (*self.commands, *ctx.help_option_names)):
            if not args or args[0].startswith("-"):
                args = ["list", *args]
            elif "show" in self.commands:
                args = ["show", *args]
        return super().parse_args(ctx, args)


def resource(commands: typer.Typer, name: str, help: str) -> typer.Typer:
    group = typer.Typer(cls=_Resource, help=help)
    commands.add_typer(group, name=name)
    return group


def completing(route: str, key: str = "name", **query: object) -> Callable[[str], list[str]]:
    def complete(incomplete: str) -> list[str]:
        try:
            words = [str(each[key]) for each in Controller(_COMPLETION_S).get(route, **query)["items"]]
        except (Failed, InputError):
            return []
        # Bash puts a completion on the command line without quoting it.
        return [word for word in words if word.startswith(incomplete) and _SHELL_WORD.fullmatch(word)]

    return complete


def asks(yes: bool) -> bool:
    return not yes and sys.stdin.isatty()


def write_new(file: Path, text: str) -> None:
    try:
        with file.open("x", encoding="utf-8") as new:
            new.write(text)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None


def after(start: datetime, duration: str, option: str, sign: int = 1) -> datetime:
    from mild_runtime.units import parse_duration

    try:
        return start + sign * timedelta(seconds=parse_duration(duration))
    except InputError as error:
        raise InputError(f"{option}: {error}") from None
    except OverflowError:
        raise InputError(f"{option}: {duration} is too long") from None


def time_of(text: str, now: datetime, option: str, sign: int = 1) -> datetime:
    """A date and time, local unless it has a zone; or a duration, after or before `now` as `sign` says."""
    if not re.match(r"\d{4}-", text):
        return after(now, text, option, sign)
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise InputError(f"{option}: {text!r} is not a time such as '2027-01-31 22:00'") from None


def past(controller: Controller, since: str | None, until: str | None) -> dict[str, str]:
    given = {"since": since, "until": until}
    return {
        key: time_of(text, controller.now, f"--{key}", -1).isoformat() for key, text in given.items() if text
    }


def period(starting: str | None, lasting: str, now: datetime) -> tuple[str | None, str]:
    """Its start, unless that is now, and its end."""
    start = time_of(starting, now, "--start") if starting else None
    return start.isoformat() if start else None, after(start or now, lasting, "--for").isoformat()
