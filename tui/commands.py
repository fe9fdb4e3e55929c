"""The command palette: every key by what it does."""

from functools import partial

from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.types import IgnoreReturnCallbackType

from gpudrift.tui.keys import KEYS, Key

_OFFERED = {f"{key.shown:<11}{key.does}": key for key in KEYS.values() if key.shown != ":"}


class Commands(Provider):
    async def discover(self) -> Hits:
        for text, key in _OFFERED.items():
            yield DiscoveryHit(text, self._command(key))

    async def search(self, query: str) -> Hits:
        matcher = self.matcher(query)
        for text, key in _OFFERED.items():
            if score := matcher.match(text):
                yield Hit(score, matcher.highlight(text), self._command(key))

    def _command(self, key: Key) -> IgnoreReturnCallbackType:
        return partial(self.app.run_action, key.action, self.screen)
