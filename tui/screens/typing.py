"""A screen that takes typed text before any key binding sees it."""

from typing import Generic, TypeVar

from textual import events
from textual.screen import Screen

from gpudrift.tui.widgets.line_edit import LineEdit

Result = TypeVar("Result")


class TypingScreen(Screen[Result], Generic[Result], inherit_bindings=False):
    AUTO_FOCUS = ""
    ALLOW_SELECT = False

    editor: LineEdit | None = None

    def edit_in(self, editor: LineEdit | None) -> None:
        if self.editor:
            self.editor.activate(False)
        self.editor = editor
        if editor:
            editor.activate()

    def takes(self, event: events.Key | events.Paste) -> bool:
        """Whether the event was text, and has been dealt with."""
        if self.editor is None:
            return False
        if isinstance(event, events.Paste):
            self.editor.insert(" ".join(event.text.split()))
        elif event.is_printable and event.character:
            self.editor.insert(event.character)
        else:
            return self.editor.edit(event.key)
        return True
