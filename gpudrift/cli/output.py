"""Results go to stdout or to a file."""

import os
import shutil
import sys
from typing import TYPE_CHECKING

import click

from gpudrift.model.errors import InputError

if TYPE_CHECKING:
    from gpudrift.report.page import Page

_NARROWEST, _USUAL, _WIDEST = 40, 80, 120


def new_page(path: str | None = None) -> "Page":
    """As wide as the terminal that will show it."""
    from gpudrift.report.page import Page

    columns = shutil.get_terminal_size().columns if _on_terminal(path) else _USUAL
    return Page(max(_NARROWEST, min(columns, _WIDEST)))


def show(page: "Page", path: str | None = None) -> None:
    write(page.coloured(sys.stdout) if _on_terminal(path) else page.plain(), path)


def write(text: str, path: str | None = None) -> None:
    """A reader that has gone, as `head` does, is no error and leaves the exit code alone."""
    to_file = path not in (None, "-")
    try:
        if path and to_file:
            from pathlib import Path

            from gpudrift.state.atomic import replacing

            with replacing(Path(path)) as stream:
                stream.write(text.encode(errors="backslashreplace"))
        else:
            sys.stdout.flush()
            sys.stdout.buffer.write(
                text.encode(sys.stdout.encoding if _on_terminal(None) else "utf-8", "backslashreplace")
            )
            sys.stdout.buffer.flush()
    except OSError as error:
        if not to_file:  # or Python would try again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"cannot write {path if to_file else 'the output'}: {error.strerror}") from None


def notify(notice: str) -> None:
    from gpudrift.model.text import printable

    click.echo(f"gpudrift: {printable(notice)}", err=True)


def _on_terminal(path: str | None) -> bool:
    return path in (None, "-") and sys.stdout.isatty()
