"""The audit trail: append-only JSON Lines, one line for each thing that happened to an attempt."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from gpudrift.model.errors import InputError
from gpudrift.repairs.lock import holder_of
from gpudrift.repairs.plan import Attempt, Outcome
from gpudrift.state.errors import require_known_format
from gpudrift.state.shared import open_shared

FORMAT = 1
FILE = "audit.jsonl"


class _Line(Struct, frozen=True):
    format: int
    attempt: Attempt


class _Version(Struct, frozen=True):
    format: int


class Trail(Struct, frozen=True):
    attempts: tuple[Attempt, ...] = ()  # oldest first, each as it last stood
    damaged: tuple[int, ...] = ()  # the numbers of lines that cannot be read, such as one cut off by a crash

    def find(self, attempt_id: str) -> Attempt:
        for attempt in self.attempts:
            if attempt.id == attempt_id:
                return attempt
        raise InputError(f"no repair has the id {attempt_id}: `gpudrift audit` lists them")


def append(folder: Path, attempt: Attempt) -> None:
    """Returns once the line is on disk. Raises OSError."""
    line = msgspec.json.encode(_Line(FORMAT, attempt)) + b"\n"
    with open(open_shared(folder / FILE, os.O_RDWR | os.O_APPEND, 0o660), "r+b", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
            line = b"\n" + line  # leave a cut-off line on its own
        if file.write(line) != len(line):
            raise OSError(0, "the line was cut short")
        os.fsync(file.fileno())
    if not size:
        directory = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)


def read(folder: Path) -> Trail:
    """Raises InputError if the trail is there and cannot be read."""
    path = folder / FILE
    holders = [holder_of(folder)]  # before as well as after, or one that ends meanwhile would seem cut off
    try:
        lines = path.read_bytes().split(b"\n") if path.is_file() else []
    except OSError as error:
        raise InputError(f"cannot read the audit trail {path}: {error.strerror}") from None
    attempts: dict[str | None, Attempt] = {}
    damaged: list[int] = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                require_known_format(path, msgspec.json.decode(line, type=_Version).format, FORMAT)
                attempt = msgspec.json.decode(line, type=_Line).attempt
                attempts[attempt.id] = attempt
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            damaged.append(number)
    running = {holder.partition(" ")[0] for holder in (*holders, holder_of(folder)) if holder}
    for attempt in attempts.values():
        if attempt.outcome is Outcome.RUNNING and attempt.id not in running:
            message = "it was cut off between its intent and its outcome: check the source"
            attempts[attempt.id] = msgspec.structs.replace(attempt, outcome=Outcome.INTERRUPTED, message=message)
    return Trail(tuple(attempts.values()), tuple(damaged))
