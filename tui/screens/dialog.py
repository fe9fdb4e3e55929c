"""What the dialogs share: a framed page above some fields and buttons."""

from typing import Generic

from textual.screen import ModalScreen

from gpudrift.tui.page import Page
from gpudrift.tui.screens.typing import Result, TypingScreen
from gpudrift.tui.spans import Span, Tone
from gpudrift.tui.widgets.bar import Item
from gpudrift.tui.widgets.page_view import Framed

_HEADER = 3  # lines that stay in sight
DIALOG_KEYS = {
    "down": "scroll(0.25)",
    "up": "scroll(-0.25)",
    "pagedown": "scroll(1)",
    "pageup": "scroll(-1)",
    "tab": "cycle(1)",
    "shift+tab": "cycle(-1)",
    "enter": "accept",
    "escape,ctrl+c": "cancel",
}


class Dialog(TypingScreen[Result], ModalScreen[Result], Generic[Result], inherit_bindings=False):
    WIDEST = 124

    def __init__(self) -> None:
        super().__init__()
        self.body = Framed()

    def show(self, page: Page) -> None:
        self.body.show(page)
        self.fit()

    def on_resize(self) -> None:
        self.fit()

    def fit(self) -> None:
        """The frame grows to hold the page, as far as the screen allows."""
        if frame := self.body.parent:
            below = sum(
                int(each.styles.height.value) for each in frame.children[1:] if each.display and each.styles.height
            )
            width, height = self.app.size
            width = width if width < self.WIDEST + 16 else self.WIDEST  # no slivers of the view at its sides
            frame.styles.width = width
            frame.styles.height = min(height - _HEADER, self.body.height_wanted(width - 2, height) + below + 3)

    def action_scroll(self, pages: float) -> None:
        self.body.action_leap(pages)


def button(label: str, action: str, focused: bool, tone: Tone = Tone.BADGE) -> Item:
    """The focused one is the one that Enter presses. Brackets say so where there is no colour."""
    return Item([Span(f"[ {label} ]", tone) if focused else Span(f"  {label}  ", Tone.DIM), Span(" ")], action)
