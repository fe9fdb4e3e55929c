from pathlib import Path

from msgspec import Struct

from gpudrift.model.reading import Reading


class Capture(Struct, frozen=True):
    readings: tuple[Reading, ...]
    at: float | None


def is_capture(path: Path) -> bool:
    return False


def load_capture(path: Path) -> Capture:
    raise NotImplementedError
