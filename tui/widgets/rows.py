"""What the table and the fleet map share: a cursor, scrolling, sorting and the mouse."""

from collections.abc import Sequence
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message

from gpudrift.tui.listing import Listing, Order, ordered
from gpudrift.tui.query import Query
from gpudrift.tui.sheet import Sheet, ViewName
from gpudrift.tui.spans import Line, Span, Tone
from gpudrift.tui.widgets.canvas import Canvas

SCROLLING: list[BindingType] = [
    Binding("down,j", "step(1)"),
    Binding("up,k", "step(-1)"),
    Binding("pagedown,ctrl+f", "leap(1)"),
    Binding("pageup,ctrl+b", "leap(-1)"),
    Binding("ctrl+d", "leap(0.5)"),
    Binding("ctrl+u", "leap(-0.5)"),
    Binding("home,g", "step(-1_000_000_000)"),
    Binding("end,G", "step(1_000_000_000)"),
]


class Rows(Canvas, can_focus=True):
    BINDINGS: ClassVar = [
        *SCROLLING,
        Binding("right,l", "across(1)"),
        Binding("left,h", "across(-1)"),
        Binding("space", "fold"),
    ]

    class Moved(Message):
        """The cursor or the rows changed."""

    class Opened(Message):
        """A row was double-clicked."""

    def __init__(self, view: ViewName, folded: bool = False) -> None:
        super().__init__(id=view)
        self.view = view
        self.listing = Listing(folded)
        self.order: Order | None = None
        self.empty: Line = ()  # shown in place of no rows
        self.now = 0.0
        self._unsorted = Sheet()
        self._top = 0

    def paint_rows(self, width: int, height: int) -> Sequence[Line]:
        raise NotImplementedError

    def index_at(self, x: int, y: int) -> int | None:
        raise NotImplementedError

    def height_wanted(self, width: int) -> int:
        """With no filter, so that the pane below stays put while one is typed."""
        raise NotImplementedError

    def action_step(self, lines: int) -> None:
        raise NotImplementedError

    def paint(self, width: int, height: int) -> Sequence[Line]:
        if self.listing.shown:
            return self.paint_rows(width, height)
        nothing = [Span("Nothing here matches the filter. Esc clears it.", Tone.DIM)]
        return [(), [Span("   "), *(nothing if self.listing.sheet.rows else self.empty)]]

    def load(self, sheet: Sheet, to_top: bool = False) -> None:
        self._unsorted = sheet
        if self.order:
            self.run_worker(self._sort(to_top), exclusive=True)
        else:
            self.workers.cancel_node(self)
            self._show(sheet, to_top)

    def filter(self, query: Query) -> None:
        if query != self.listing.query:
            self.listing.filter(query)
            self.changed()

    def sort(self, order: Order | None) -> None:
        self.order = order
        self.load(self._unsorted, to_top=True)

    def sort_by_next(self) -> None:
        """Each column in turn, then the view's own order again."""
        titles = [column.title for column in self.listing.columns if column.width and column.title]
        after = titles.index(self.order.title) + 1 if self.order and self.order.title in titles else 0
        self.sort(Order(titles[after]) if after < len(titles) else None)

    def reverse(self) -> None:
        if order := self.order or next((Order(column.title) for column in self.listing.columns), None):
            self.sort(order._replace(reverse=not order.reverse))

    def move_to(self, index: int) -> None:
        self.listing.move_to(index)
        self.changed()

    def changed(self) -> None:
        self.redraw()
        self.post_message(self.Moved())

    def first_line(self, cursor_line: int, lines: int, height: int) -> int:
        """Scrolls half a page at the edge: line by line, every key would resend the whole screen."""
        if not self._top <= cursor_line < self._top + height:
            self._top = cursor_line - height // 2
        self._top = max(0, min(self._top, lines - height))
        return self._top

    def action_leap(self, pages: float) -> None:
        self.action_step(int(pages * (self.size.height - 1)))

    def action_fold(self, opened: bool | None = None) -> None:
        self.listing.fold(opened)
        self.changed()

    def on_click(self, event: events.Click) -> None:
        if (index := self.index_at(event.x, event.y)) is not None:
            self.move_to(index)
            if event.chain == 2:
                self.post_message(self.Opened())

    def on_mouse_scroll_down(self) -> None:
        self.action_step(3)

    def on_mouse_scroll_up(self) -> None:
        self.action_step(-3)

    async def _sort(self, to_top: bool) -> None:
        self._show(await ordered(self._unsorted, self.order), to_top)

    def _show(self, sheet: Sheet, to_top: bool) -> None:
        self.listing.load(sheet)
        if to_top:
            self.listing.cursor = 0
        self.changed()
