"""One line whose parts can be clicked: the tabs, the keys in the footer, a dialog's buttons."""

from collections.abc import Sequence
from typing import NamedTuple

from textual import events

from gpudrift.tui.spans import Line, Span, Tone, fit_line, width_of
from gpudrift.tui.widgets.canvas import Canvas


class Item(NamedTuple):
    line: Line
    action: str = ""  # of the screen


def key_hint(key: str, label: str, action: str = "") -> Item:
    return Item([Span(f" {key} ", Tone.ACCENT), Span(f"{label} ", Tone.DIM)], action)


class Bar(Canvas):
    """An item on the left that does not fit is left out, unless it is the first."""

    _left: Sequence[Item] = ()
    _right: Sequence[Item] = ()
    _drawn: Sequence[Item] = ()

    def __init__(self, id: str, on_bar: bool = False) -> None:
        super().__init__(id=id)
        self.on_bar = on_bar

    def show(self, left: Sequence[Item] = (), right: Sequence[Item] = ()) -> None:
        self._left, self._right = left, right
        self.redraw()

    def paint(self, width: int, height: int) -> Sequence[Line]:
        room = max(0, width - sum(width_of(item.line) for item in self._right))
        drawn: list[Item] = []
        for item in self._left:
            if width_of(item.line) > room:
                if drawn:
                    break
                item = item._replace(line=fit_line(item.line, room))
            drawn.append(item)
            room -= width_of(item.line)
        self._drawn = [*drawn, Item([Span(" " * room)]), *self._right]
        return [[span for item in self._drawn for span in item.line]]

    def on_click(self, event: events.Click) -> None:
        edge = 0
        for item in self._drawn:
            edge += width_of(item.line)
            if event.x < edge:
                if item.action:
                    self.app.call_later(self.app.run_action, item.action, self.screen)
                return
