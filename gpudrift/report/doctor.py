"""What `gpudrift doctor` found, as JSON and for a terminal."""

from typing import Literal

from msgspec import Struct

from gpudrift.report import json
from gpudrift.report.page import FAINT, STATUS, STRONG, Page


class Check(Struct, frozen=True):
    """`absent`: not found or not asked for, which is no fault."""

    name: str
    status: Literal["ok", "partial", "failed", "absent", "note"]
    says: str
    fix: str | None = None


class Section(Struct, frozen=True):
    name: str
    about: str
    checks: tuple[Check, ...]
    repairs: tuple[Check, ...] = ()  # `ok` for each action that this account may run


class Checkup(json.Document, frozen=True, kw_only=True):
    """The output of `gpudrift doctor --format json`."""

    complete: bool  # every source was read in full
    setup: Section
    sources: tuple[Section, ...]
    not_read: Section


def doctor_page(page: Page, checkup: Checkup) -> None:
    for section in (checkup.setup, *checkup.sources, checkup.not_read):
        if section.checks:
            page.heading([(section.name, STRONG)], section.about)
        for check in section.checks:
            _check(page, check.status, f"{check.name}: {check.says}" if check.name else check.says, check.fix)
        alike: dict[tuple[str, str], list[str]] = {}
        for repair in section.repairs:
            alike.setdefault((repair.status, "" if repair.status == "ok" else repair.says), []).append(repair.name)
        for (status, says), names in alike.items():
            text = f"may run {', '.join(names)}" if status == "ok" else f"may not run {', '.join(names)}: {says}"
            _check(page, "ok" if status == "ok" else "no", text, None)


def _check(page: Page, status: str, text: str, fix: str | None) -> None:
    page.wrap([(f"  {status:<9}", STATUS.get(status, FAINT))], text)
    if fix:
        page.wrap([(f"{'':11}Fix: ", FAINT)], fix)
