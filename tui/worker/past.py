"""The history and the audit trail, as the History view shows them."""

import time

from gpudrift.engine.session import Session
from gpudrift.model.errors import InputError
from gpudrift.model.text import count
from gpudrift.repairs import trail
from gpudrift.repairs.plan import Attempt
from gpudrift.state import history
from gpudrift.tui.page import Page
from gpudrift.tui.pages.history import episode_page
from gpudrift.tui.pages.plan import attempts_page
from gpudrift.tui.rows.history import episode_key, history_sheet
from gpudrift.tui.sheet import Sheet


class Past:
    def __init__(self, session: Session) -> None:
        self.problems: list[str] = []
        self.note = "The demo and saved output have no history: it is kept for live runs."
        self._episodes: dict[str, history.Episode] = {}
        self._attempts: dict[str | None, Attempt] = {}
        if session.origin == "live":
            self._read(session)
            self.note = "The history could not be read: see Sources." if self.problems else "Nothing has happened yet."

    def sheet(self) -> Sheet:
        return history_sheet(self._episodes.values(), self._attempts.values())

    def page(self, key: str) -> Page:
        if key in self._attempts:
            return attempts_page([self._attempts[key]])
        if key in self._episodes:
            return episode_page(self._episodes[key])
        raise InputError("This is no longer in the history.")

    def _read(self, session: Session) -> None:
        folder = session.config.state.path
        try:
            self._episodes = {episode_key(each): each for each in history.episodes(folder, time.time())}
        except InputError as error:
            self.problems.append(str(error))
        try:
            audit = trail.read(folder)
            self._attempts = {attempt.id: attempt for attempt in audit.attempts}
            if audit.damaged:
                self.problems.append(f"{count(len(audit.damaged), 'line')} of the audit trail cannot be read")
        except InputError as error:
            self.problems.append(str(error))
