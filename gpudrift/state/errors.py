from pathlib import Path

from msgspec import Struct

from gpudrift.model.errors import InputError


class StateError(InputError):
    """A state file cannot be used. It costs a report only a warning, and the file is left as it is."""


class Versioned(Struct):
    """What every format of a stored document has."""

    format: int


def require_known_format(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise StateError(f"{path} has format {found}, and this gpudrift reads up to {newest}: upgrade gpudrift")
