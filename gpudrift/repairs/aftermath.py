"""What past repairs mean for a later run: one that the source undid, or one that was cut off."""

import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from gpudrift.inventory.snapshot import Snapshot
from gpudrift.model.errors import InputError
from gpudrift.model.text import duration, listing
from gpudrift.repairs import trail
from gpudrift.repairs.action import Effect
from gpudrift.repairs.catalogue import actions_of
from gpudrift.repairs.plan import Attempt, Outcome

_WATCHED_FOR = 86_400


def with_aftermath(snapshot: Snapshot, folder: Path) -> Snapshot:
    try:
        attempts = trail.read(folder).attempts
    except InputError as error:
        return dataclasses.replace(snapshot, warnings=(*snapshot.warnings, str(error)))
    warnings: list[str] = []
    undone: dict[str | None, str | None] = {}
    for attempt in _latest(attempts):
        plan = attempt.plan
        where = listing(plan.hosts) or plan.source
        what = f"repair {attempt.id} ({plan.action} on {where}, {duration(time.time() - (attempt.at or 0))} ago)"
        if attempt.outcome is Outcome.INTERRUPTED:
            warnings.append(f"{what} was cut off before its outcome was recorded")
        elif attempt.outcome is Outcome.VERIFIED and _was_undone(snapshot, attempt):
            warnings.append(f"{what} has been undone, by {plan.source} or by hand")
            undone[plan.order.finding] = attempt.id
    if not warnings:
        return snapshot
    findings = tuple(replace(each, reverts=undone.get(each.id)) for each in snapshot.findings)
    return dataclasses.replace(snapshot, findings=findings, warnings=(*snapshot.warnings, *warnings))


def _latest(attempts: tuple[Attempt, ...]) -> Iterator[Attempt]:
    """Recent writes whose records no later repair has touched."""
    touched: set[tuple[str, str]] = set()
    for attempt in reversed(attempts):
        if attempt.outcome.wrote and time.time() - (attempt.at or 0) < _WATCHED_FOR:
            records = {(attempt.plan.source, change.record) for change in attempt.plan.changes}
            if touched.isdisjoint(records):
                yield attempt
            touched |= records


def _was_undone(snapshot: Snapshot, attempt: Attempt) -> bool:
    source = snapshot.inventory.sources.get(attempt.plan.source)
    if source is None or source.facts.failed or source.facts.identity != attempt.plan.cluster:
        return False
    action = actions_of(source.kind).get(attempt.plan.action)
    # A host can be fenced again for any reason, which undoes nothing.
    if action is None or action.effect is Effect.UNFENCE:
        return False
    # One read can catch a job as it starts, so drift is back only once it is a finding again.
    places = {(finding.source, finding.host) for finding in snapshot.findings}
    if action.effect is not Effect.FENCE and places.isdisjoint((source.name, host) for host in attempt.plan.hosts):
        return False
    return action.in_effect(attempt.plan, snapshot.inventory) is False
