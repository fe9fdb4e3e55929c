"""Failures that a user is meant to read."""


class InputError(Exception):
    """Bad usage, configuration or input. Ends the command with exit code 2."""


class NotRead(InputError):
    """A saved file is known, and of no use. The message is a clause: "is X's output, which is not read: save Y"."""


class SourceError(Exception):
    """A source could not be read or written. Neither text may hold a secret."""

    def __init__(self, cause: str, fix: str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.fix = fix
