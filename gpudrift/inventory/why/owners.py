"""Answers about a job, pod, VM or user."""

from collections.abc import Sequence

from gpudrift.inventory.machine import Machine
from gpudrift.inventory.snapshot import Snapshot
from gpudrift.inventory.source import Source
from gpudrift.inventory.views import use_label
from gpudrift.inventory.why.hosts import devices_of, drift
from gpudrift.inventory.why.waiting import about_waiting
from gpudrift.model.answers import Detail, Match, Tone
from gpudrift.model.findings import Finding
from gpudrift.model.hardware import Use
from gpudrift.model.ledger import ClaimState, Owner, OwnerState
from gpudrift.model.text import count, listing

_MOST_HOSTS = 16
_MOST_LINES = 40


def about_owner(snapshot: Snapshot, source: Source, owner: Owner) -> Match:
    facts = {
        "source": source.name,
        "state": owner.status or owner.state,
        "name": owner.title,
        "user": owner.user,
        "hosts": listing(owner.hosts, 8),
        "belongs to": ", in ".join(each.label for each in source.ancestors(owner)),
    }
    details = [Detail(label, text) for label, text in facts.items() if text]
    findings = _involving(snapshot, [(source, owner)])
    if owner.state is OwnerState.WAITING and not drift(findings):
        return about_waiting(snapshot, source, owner, details)
    claims = [claim for claim in source.facts.claims if claim.owner == owner.id]
    hosts = list(dict.fromkeys([*(claim.host for claim in claims), *owner.hosts]))[:_MOST_HOSTS]
    devices = tuple(
        answer
        for host in hosts
        if (machine := snapshot.inventory.machine(host, source.name))
        for answer in devices_of(snapshot, machine)
        if any(owner.label in view.owners for view in answer.device.views)
        or any(owner.label in process.chain for process in answer.device.processes)
    )
    held = sum(claim.units or 1 for claim in claims if claim.state in (ClaimState.HELD, ClaimState.PENDING))
    verdict, tone = _verdict(f"It holds {count(held, 'GPU') if held else 'no GPU'}", findings, source)
    return Match("owner", owner.label, verdict, tone, tuple(details), devices, findings)


def about_user(
    snapshot: Snapshot, name: str, owners: Sequence[tuple[Source, Owner]], uses: Sequence[tuple[Machine, str, Use]]
) -> Match:
    current = [owner for _, owner in owners if owner.state is not OwnerState.GONE]
    details = [Detail(each.label, " on ".join(filter(None, (each.status, listing(each.hosts))))) for each in current]
    details += [Detail(machine.name, f"{use_label(machine, use)} on {key}") for machine, key, use in uses]
    if len(details) > _MOST_LINES:
        details[_MOST_LINES:] = [Detail("and", f"{len(details) - _MOST_LINES:,} more")]
    findings = _involving(snapshot, owners)
    has = f"{count(len(current), 'workload')} and {count(len(uses), 'GPU process', 'GPU processes')}"
    verdict, tone = _verdict(has, findings, owners[0][0] if owners else None)
    return Match("user", f"user {name}", verdict, tone, tuple(details), findings=findings)


def _involving(snapshot: Snapshot, owners: Sequence[tuple[Source, Owner]]) -> tuple[Finding, ...]:
    ids = {(source.name, owner.id) for source, owner in owners}
    return tuple(f for f in snapshot.findings if any((f.source, party.id) in ids for party in f.owners))


def _verdict(start: str, findings: Sequence[Finding], source: Source | None) -> tuple[str, Tone]:
    if rules := [finding.rule for finding in drift(findings)]:
        return f"{start}, with drift: {listing(rules)}.", Tone.DRIFT
    if source and source.facts.problems:
        return f"{start}, as far as {source.name} could be read.", Tone.UNKNOWN
    return f"{start}, with no drift.", Tone.CLEAR
