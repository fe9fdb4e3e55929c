"""Drives the console by key presses, with its real worker process, and reads the screen."""

import asyncio
import time
from contextlib import asynccontextmanager

from gpudrift.engine.selection import Selection
from gpudrift.tui.app import Console
from gpudrift.tui.worker.link import Link


class Operator:
    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app

    @property
    def strips(self):
        screens = self.app.screen_stack
        return screens[-1]._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self.strips)

    @property
    def prose(self):
        """The screen without its line breaks and frames."""
        return " ".join(word for word in self.text.split() if word not in "│|")

    @property
    def cursor(self):
        return next(line for line in self.text.splitlines() if "▌" in line)

    async def press(self, *keys):
        """In one burst, as a slow link delivers them."""
        from textual.events import Key
        from textual.keys import _character_to_key, key_to_character

        for key in keys:
            name = _character_to_key(key) if len(key) == 1 else key
            self.app.post_message(Key(name, key if len(key) == 1 else key_to_character(key)))
        await self.pilot.pause(0.01)

    async def until(self, condition, timeout=90):
        end = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < end and self.app.is_running, f"gave up waiting at:\n{self.text}"
            await asyncio.sleep(0.02)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.prose for text in texts))

    async def misses(self, text):
        await self.until(lambda: text not in self.prose)

    async def settled(self, reads=1):
        await self.until(lambda: self.app.feed.reads >= reads)
        await self.pilot.pause(0.01)

    async def refresh(self):
        await self.until(lambda: self.app.feed.reading is None)
        reads = self.app.feed.reads
        await self.press("r")
        await self.settled(reads + 1)


@asynccontextmanager
async def console(size=(80, 24), allow_repairs=False, ascii_only=False, every=0, settled=True, **selection):
    """On the demo, unless other sources are selected."""
    link = Link(Selection(**(selection or {"demo": True})), allow_repairs)
    try:
        async with Console(link, every, ascii_only).run_test(size=size) as pilot:
            operator = Operator(pilot)
            if settled:
                await operator.settled()
            yield operator
    finally:
        link.close()
        link.process.wait(30)
