"""A table that draws only the rows on screen, so that its speed does not depend on their number."""

from collections.abc import Sequence

from textual import events

from gpudrift.model.text import printable
from gpudrift.tui.columns import GAP, place
from gpudrift.tui.listing import Order
from gpudrift.tui.marks import age
from gpudrift.tui.sheet import Holds, Row
from gpudrift.tui.spans import Line, Span, Tone, fit, fit_line
from gpudrift.tui.widgets.rows import Rows

_MARGIN = 2  # the cursor's bar and the fold mark


class Table(Rows):
    _scrolled = 0
    _more = False
    _widths: dict[int, int]

    def paint_rows(self, width: int, height: int) -> Sequence[Line]:
        listing = self.listing
        room = width - _MARGIN - 1
        self._widths, self._more = place(listing.columns, room, self._scrolled)
        while self._scrolled and not place(listing.columns, room, self._scrolled - 1)[1]:
            self._scrolled -= 1
            self._widths, self._more = place(listing.columns, room, self._scrolled)
        top = self.first_line(listing.cursor, len(listing.shown), height - 1)
        rows = enumerate(listing.shown[top : top + height - 1], top)
        return [self._header(width), *(self._line(row, index == listing.cursor, width) for index, row in rows)]

    def height_wanted(self, width: int) -> int:
        rows = self.listing.sheet.rows
        return 1 + len(rows) + sum(len(row.children) for row in rows[:100])

    def index_at(self, x: int, y: int) -> int | None:
        index = self._top + y - 1
        return index if y and index < len(self.listing.shown) else None

    def action_step(self, lines: int) -> None:
        self.move_to(self.listing.cursor + lines)

    def action_across(self, columns: int) -> None:
        if self._more if columns > 0 else self._scrolled:
            self._scrolled += columns
            self.redraw()
        else:
            self.action_fold(columns > 0)

    def on_click(self, event: events.Click) -> None:
        if event.y or not self.listing.shown:
            return
        edge = _MARGIN
        for index, size in self._widths.items():
            edge += size + GAP
            if event.x < edge:
                order = Order(self.listing.columns[index].title)
                self.sort(order._replace(reverse=order == self.order))
                return

    def _header(self, width: int) -> Line:
        line = [Span("‹ " if self._scrolled else "  ", Tone.ACCENT)]
        for index, size in self._widths.items():
            column = self.listing.columns[index]
            title, right = printable(column.title), column.holds in (Holds.NUMBER, Holds.TIME)
            if self.order and self.order.title == column.title:
                arrow = "↓" if self.order.reverse != right else "↑"
                line.append(Span(fit(fit(title, size, right).rstrip() + arrow, size + GAP), Tone.ACCENT))
            else:
                line.append(Span(fit(title, size, right) + " " * GAP, Tone.DIM))
        line[-1] = line[-1]._replace(text=line[-1].text.rstrip())
        return [*fit_line(line, width - 1), Span("›", Tone.ACCENT)] if self._more else line

    def _line(self, row: Row, lit: bool, width: int) -> Line:
        fold = ("▾" if self.listing.is_open(row) else "▸") if row.children else " "
        line = [Span("▌" if lit else " ", Tone.ACCENT if lit else row.tones[0], lit)]
        line.append(Span(fold, Tone.DIM, lit))
        cells = row.cells
        for index, size in self._widths.items():
            text, holds = cells[index], self.listing.columns[index].holds
            if holds is Holds.TIME and text:
                text = age(self.now - float(text))
            line.append(Span(fit(text, size, holds in (Holds.NUMBER, Holds.TIME)), row.tones[index], lit))
            line.append(Span(" " * GAP, Tone.PLAIN, lit))
        return [*line, Span(" " * width, Tone.PLAIN, True)] if lit else line
