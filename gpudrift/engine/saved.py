"""Runs on saved output: files, a capture or the demo."""

from collections.abc import Callable, Sequence
from pathlib import Path

from gpudrift.collectors.files.loader import readings_from
from gpudrift.collectors.files.walk import SavedFile, walk
from gpudrift.engine.selection import Selection
from gpudrift.model.errors import InputError
from gpudrift.model.reading import Reading


def saved_readings(selection: Selection, notify: Callable[[str], None]) -> tuple[Sequence[Reading], float | None]:
    """The readings, and the time to measure ages from where one is known."""
    readings, now = _demo(notify) if selection.demo else _files(selection, notify)
    chosen = [reading for reading in readings if reading.kind in (selection.only or (reading.kind,))]
    if not chosen:
        raise InputError(f"the input holds nothing of kind {', '.join(selection.only)}")
    return chosen, now if selection.as_of is None else selection.as_of


def _demo(notify: Callable[[str], None]) -> tuple[Sequence[Reading], float | None]:
    from gpudrift import demo

    files = (SavedFile(path, ("demo", *path.split("/")), text) for path, text in demo.files())
    return readings_from(files, None, notify), demo.NOW


def _files(selection: Selection, notify: Callable[[str], None]) -> tuple[Sequence[Reading], float | None]:
    from gpudrift.state.capture import is_capture, load_capture

    paths = [Path(path) for path in selection.paths]
    if captures := [path for path in paths if path.is_file() and is_capture(path)]:
        if len(paths) > 1:
            raise InputError(f"{captures[0]} is a capture, which is read alone: give no other --from")
        capture = load_capture(captures[0])
        return capture.readings, capture.at
    return readings_from(walk(paths, notify), selection.from_host, notify), None
