"""Drives the console by key presses, with its real worker process, and reads the screen."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual.events import Key
from textual.keys import _character_to_key, key_to_character

from gpudrift.engine.selection import Selection
from gpudrift.tui.app import Console
from gpudrift.tui.worker.link import Link


class Operator:
    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def lines(self):
        return [strip.text.rstrip() for strip in self.strips]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def prose(self):
        """The screen without its line breaks and frames."""
        return " ".join(self.text.replace("│", " ").split())

    def row(self, text):
        """The first line that has this text, with single spaces; empty if none has."""
        return next((" ".join(line.split()) for line in self.lines if text in line), "")

    async def press(self, *keys):
        """In one burst, as a slow link delivers them."""
        for key in keys:
            name = _character_to_key(key) if len(key) == 1 else key
            self.app.post_message(Key(name, key if len(key) == 1 else key_to_character(key)))
        await self.pilot.pause(0.01)

    async def click(self, text, times=1):
        y, line = next((y, line) for y, line in enumerate(self.lines) if text in line)
        await self.pilot.click(offset=(line.index(text), y), times=times)

    async def until(self, condition, timeout=20):
        end = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < end and self.app.is_running, f"gave up waiting at:\n{self.text}"
            await asyncio.sleep(0.03)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.prose for text in texts))

    async def misses(self, text):
        await self.until(lambda: text not in self.prose)

    async def is_on(self, text):
        """Waits for the cursor to be on a row with this text."""
        await self.until(lambda: text in self.row("▌"))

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
