"""A real pseudo-terminal, and an emulator that shows what a person at it would see."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import termios
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pyte


class Terminal:
    def __init__(self, process, master, size):
        self.process = process
        self.master = master
        self.received = bytearray()
        self._screen = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self._screen)
        self._shown = 0

    @property
    def text(self):
        self._stream.feed(bytes(self.received[self._shown :]))
        self._shown = len(self.received)
        return "\n".join(self._screen.display)

    def send(self, keys):
        os.write(self.master, keys.encode())

    def read(self, timeout):
        """What arrives first within the time, if anything."""
        data = b""
        if select.select([self.master], [], [], max(0, timeout))[0]:
            with suppress(OSError):  # the program has ended
                data = os.read(self.master, 1 << 20)
        self.received += data
        return data

    def drain(self, seconds):
        """How many bytes arrive in that time."""
        end, before = time.monotonic() + seconds, len(self.received)
        while time.monotonic() < end:
            self.read(end - time.monotonic())
        return len(self.received) - before

    def wait_for(self, text, timeout=25, shown=True):
        """When the bytes came that brought the text on screen, or took it off."""
        end, arrived = time.monotonic() + timeout, time.monotonic()
        while (text in self.text) != shown:
            assert time.monotonic() < end and self.process.poll() is None, f"waited for {text!r} on:\n{self.text}"
            while self.read(0.05 if len(self.received) == self._shown else 0):
                arrived = time.monotonic()
        return arrived

    def wait_for_exit(self, timeout=30):
        end = time.monotonic() + timeout
        while self.read(0.01) or self.process.poll() is None:
            assert time.monotonic() < end, f"still running:\n{self.text}"
        return self.process.returncode

    def hang_up(self):
        """As when the connection drops."""
        os.close(self.master)
        self.master = None


@contextmanager
def terminal(argv, size=(80, 24), env=None, controlling=True):
    master, slave = os.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
    process = subprocess.Popen(
        list(map(str, argv)),
        stdin=slave,
        stdout=slave,
        stderr=slave,
        env=os.environ | {"TERM": "xterm-256color"} | (env or {}),
        start_new_session=True,
        preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) if controlling else None,
    )
    os.close(slave)
    session = Terminal(process, master, size)
    try:
        yield session
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        if session.master is not None:
            session.hang_up()


def descendants(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, listing.read_text().split()):
                found += [child, *descendants(child)]
    return found


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
