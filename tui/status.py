"""How the fleet stands as a whole: what the header says."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from gpudrift.model.findings import Severity, SourceStatus
from gpudrift.model.text import count, parse_time, printable
from gpudrift.tui.marks import SEVERITIES, SOURCE_STATES, age, labelled
from gpudrift.tui.spans import Line, Span, Tone, width_of


class Status(Struct, frozen=True, kw_only=True):
    origin: Literal["live", "files", "demo"] | None = None  # None until the worker has started
    at: float = 0.0
    sources: tuple[SourceStatus, ...] = ()
    pending: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # about gpudrift's own state and past repairs
    findings: Mapping[Severity, int] = {}  # silenced ones left out
    reach: str = ""  # how many GPUs and hosts they affect
    silenced: int = 0
    may_repair: bool = False
    error: str | None = None  # the last read gave nothing, so all the rest is old


def verdict(status: Status, stale: bool) -> Line:
    """Green only when every source was read whole, and lately."""
    if status.error:
        return [labelled(SOURCE_STATES["failed"], printable(status.error))]
    line = []
    for severity, mark in SEVERITIES.items():
        if number := status.findings.get(severity):
            line += [labelled(mark, f"{number:,} {severity}"), Span("  ")]
    unread = sum(source.status != "ok" for source in status.sources)
    notes = [status.reach] if status.reach else []
    if not status.sources or (status.pending and not line):
        line = [labelled(SOURCE_STATES["reading"], "Reading the sources"), Span("  ")]
    elif unread and not line:
        line = [
            labelled(SOURCE_STATES["partial"], f"Cannot tell: {count(unread, 'source')} not read whole"),
            Span("  "),
        ]
    elif not line:
        clear = "No new drift" if status.silenced else "No drift"
        line = [
            labelled(SOURCE_STATES["stale"], f"{clear} when last read")
            if stale
            else labelled(SOURCE_STATES["ok"], clear),
            Span("  "),
        ]
    elif unread or status.pending:
        notes.insert(0, "incomplete")
    if status.silenced:
        notes.insert(0, f"{status.silenced:,} silenced")
    return [*line, Span(" · ".join(notes), Tone.DIM)]


def source_chips(status: Status, now: float, stale: bool, width: int) -> Line:
    """Each source's state and age, worst first, so that what does not fit is what matters least."""
    chips = [("reading", name, "reading") for name in status.pending]
    for source in status.sources:
        read_at = parse_time(source.read_at or "") if status.origin == "live" else None
        words = [source.status] if source.status != "ok" else ["stale"] if stale else []
        words += [age(now - read_at)] if read_at else []
        chips.append(("stale" if stale and source.status == "ok" else source.status, source.name, " ".join(words)))
    chips.sort(key=lambda chip: list(SOURCE_STATES).index(chip[0]))
    line: list[Span] = []
    for number, (state, name, note) in enumerate(chips):
        mark = SOURCE_STATES[state]
        quiet = state == "ok"
        chip = [
            Span(mark.text + " ", mark.tone),
            Span(printable(name), Tone.PLAIN if quiet else mark.tone),
            Span(f" {note}  " if note else "  ", Tone.DIM if quiet else mark.tone),
        ]
        if line and width_of([*line, *chip]) > width - (8 if chips[number + 1 :] else -2):
            return [
                *line,
                Span(f"+{len(chips) - number} {'ok' if quiet else 'more'}", Tone.DIM if quiet else mark.tone),
            ]
        line += chip
    return line
