"""What the dialogs share: a framed page above some fields and buttons."""

from typing import Generic

from textual.screen import ModalScreen

from gpudrift.tui.screens.typing import Result, TypingScreen
from gpudrift.tui.spans import Span, Tone
from gpudrift.tui.widgets.bar import Item
from gpudrift.tui.widgets.page_view import PageView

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
    def __init__(self) -> None:
        super().__init__()
        self.body = PageView()

    def action_scroll(self, pages: float) -> None:
        self.body.action_leap(pages)


def button(label: str, action: str, focused: bool, tone: Tone = Tone.BADGE) -> Item:
    """The focused one is the one that Enter presses. Brackets say so where there is no colour."""
    return Item([Span(f"[ {label} ]", tone) if focused else Span(f"  {label}  ", Tone.DIM), Span(" ")], action)
