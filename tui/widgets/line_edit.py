"""One line of typed text.

Textual's Input takes keys from its own queue, so in a burst from a slow link a later Enter can overtake them.
"""

from collections.abc import Callable, Sequence

from gpudrift.tui.spans import Line, Span, Tone, spread, width_of
from gpudrift.tui.widgets.canvas import Canvas


class LineEdit(Canvas):
    on_bar = True

    def __init__(self, label: str, text: str = "", hint: str = "", changed: Callable[[], None] | None = None) -> None:
        super().__init__()
        self.label = label
        self.text = text
        self.hint = hint
        self.active = False
        self._changed = changed
        self._caret = len(text)

    def activate(self, active: bool = True) -> None:
        self.active = active
        self.redraw()

    def set(self, before: str, after: str = "") -> None:
        """The text on each side of the caret."""
        old, self.text, self._caret = self.text, before + after, len(before)
        self.redraw()
        if self._changed and self.text != old:
            self._changed()

    def insert(self, text: str) -> None:
        self.set(self.text[: self._caret] + "".join(filter(str.isprintable, text)), self.text[self._caret :])

    def edit(self, key: str) -> bool:
        """Whether this was an editing key."""
        before, after = self.text[: self._caret], self.text[self._caret :]
        edits = {
            "backspace": (before[:-1], after),
            "delete": (before, after[1:]),
            "left": (before[:-1], before[-1:] + after),
            "right": (before + after[:1], after[1:]),
            "home": ("", self.text),
            "ctrl+a": ("", self.text),
            "end": (self.text, ""),
            "ctrl+e": (self.text, ""),
            "ctrl+u": ("", after),
            "ctrl+k": (before, ""),
            "ctrl+w": (before[: before.rstrip().rfind(" ") + 1], after),
        }
        if key in edits:
            self.set(*edits[key])
        return key in edits

    def paint(self, width: int, height: int) -> Sequence[Line]:
        label = Span(f" {self.label} ", Tone.ACCENT if self.active else Tone.DIM)
        before, after = self.text[: self._caret], self.text[self._caret :] + " "
        before = before[-max(1, width - len(label.text) - 3) :]
        caret = Span(after[0], Tone.BADGE if self.active else Tone.STRONG)
        line = [label, Span(before, Tone.STRONG), caret, Span(after[1:], Tone.STRONG)]
        hint = [Span(f" {self.hint} ", Tone.DIM)]
        return [spread(line, hint, width) if width_of([*line, *hint]) <= width else line]
