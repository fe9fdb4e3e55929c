"""The top three lines: the views and the mode, the verdict, and each source's state."""

from textual.app import ComposeResult
from textual.widget import Widget

from gpudrift.model.text import count
from gpudrift.tui.feed import Feed
from gpudrift.tui.sheet import ViewName
from gpudrift.tui.spans import Span, Tone, width_of
from gpudrift.tui.status import source_chips, verdict
from gpudrift.tui.widgets.bar import Bar, Item

_ORIGINS = {"demo": " DEMO ", "files": " FILE "}


class Header(Widget):
    def __init__(self) -> None:
        super().__init__()
        self._tabs = Bar("tabs", on_bar=True)
        self._verdict = Bar("verdict")
        # A widget of its own, so that a refresh resends only this corner.
        self._activity = Bar("activity")
        self._sources = Bar("chips")

    def compose(self) -> ComposeResult:
        yield from (self._tabs, self._verdict, self._activity, self._sources)

    def show(self, feed: Feed, current: ViewName) -> None:
        status, width = feed.status, self.app.size.width
        mode = Span(" REPAIRS ON ", Tone.LOUD_BADGE) if status.may_repair else Span(" READ-ONLY ", Tone.QUIET_BADGE)
        origin = [Span(_ORIGINS[status.origin], Tone.BADGE)] if status.origin in _ORIGINS else []
        self.set_class(self.app.size.height >= 36, "roomy")
        right = [*origin, mode]
        tabs = [_tab(number, view, current, short=False) for number, view in enumerate(ViewName, 1)]
        if sum(width_of(tab.line) for tab in tabs) + width_of(right) + 10 > width:
            tabs = [_tab(number, view, current, short=True) for number, view in enumerate(ViewName, 1)]
        self._tabs.show([Item([Span(" gpudrift ", Tone.STRONG)]), *tabs], [Item(right)])
        self._verdict.show([Item([Span(" "), *verdict(status, feed.stale)], "view('drift')")])
        self._activity.show(right=[Item(feed.activity(), "refresh")])
        notes = [Span(f"▲ {count(len(status.warnings), 'notice')} ", Tone.WARNING)] if status.warnings else []
        notes += [Span(f"{len(status.unchecked)} not checked ", Tone.DIM)] if status.unchecked else []
        chips = [Span(" "), *source_chips(status, feed.now, feed.stale, width - 2 - width_of(notes))]
        self._sources.show([Item(chips, "view('sources')")], [Item(notes, "view('sources')")])


def _tab(number: int, view: ViewName, current: ViewName, short: bool) -> Item:
    if view is current:
        line = [Span(f" {number} {view.title()} ", Tone.BADGE)]
    else:
        line = [Span(f" {number} ", Tone.DIM), Span("" if short else f"{view.title()} ")]
    return Item(line, f"view('{view}')")
