import time

from gpudrift.model.errors import SourceError


class Deadline:
    """The moment by which a read must have ended."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds

    def left(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def require(self, what: str) -> float:
        """The seconds left, for use as a timeout; raises when there are none."""
        if left := self.left():
            return left
        raise self.missed(what)

    def missed(self, what: str) -> SourceError:
        return SourceError(
            f"{what} gave no answer within {self.seconds:g} s", "Check that it is up, or raise --timeout."
        )
