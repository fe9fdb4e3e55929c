"""Whether drift explains why a job or pod waits."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from gpudrift.inventory.book import Book
from gpudrift.inventory.snapshot import Snapshot
from gpudrift.inventory.source import Source
from gpudrift.inventory.why.hosts import drift
from gpudrift.model.answers import Detail, Match, Tone
from gpudrift.model.findings import Finding
from gpudrift.model.ledger import Offer, Owner, Want
from gpudrift.model.text import count, listing

_LEAKS = ("leaked-allocation", "orphaned-object")
_WITHHOLDS = ("withheld-device",)
_BLOCKS = ("full-device-chosen", "stuck-allocation", "layout-mismatch")  # whatever is free


class _Tally(Struct):
    host: str
    findings: list[Finding]
    free: int = 0
    held: int = 0
    leaked: int = 0
    fenced: int = 0
    lost: int = 0  # of those leaked and fenced, what drift accounts for


def about_waiting(snapshot: Snapshot, source: Source, owner: Owner, details: list[Detail]) -> Match:
    want = max(owner.wants, key=lambda want: want.units, default=None)
    if want:
        details.append(Detail("asks for", count(want.units, "GPU") + (f" ({want.model})" if want.model else "")))
    details.append(Detail("reason", owner.reason or "the scheduler gives none"))
    tallies = list(_tallies(snapshot, source, owner, want)) if want else []
    if want:
        sums = (
            f"{sum(getattr(each, name) for each in tallies)} {name}" for name in ("free", "held", "leaked", "fenced")
        )
        details.append(Detail("GPUs", f"{', '.join(sums)}, on the {count(len(tallies), 'host')} where it could run"))
    verdict, tone, findings = _verdict(source, owner, want, tallies)
    return Match("owner", owner.label, verdict, tone, tuple(details), findings=tuple(findings))


def _verdict(
    source: Source, owner: Owner, want: Want | None, tallies: Sequence[_Tally]
) -> tuple[str, Tone, list[Finding]]:
    if want is None:
        return "No drift explains this: it asks for no GPU.", Tone.CLEAR, []
    if owner.short_of_gpus is False:
        return f"No drift explains this: it waits for another reason ({owner.reason}).", Tone.CLEAR, []
    roomy = [each for each in tallies if each.free >= want.units]
    blocks = [[finding for finding in each.findings if finding.rule in _BLOCKS] for each in roomy]
    if roomy and all(blocks):
        found = [finding for some in blocks for finding in some]
        return f"Drift explains this: {listing(f.rule for f in found)} where GPUs are free.", Tone.DRIFT, found
    if roomy:
        hosts = listing(each.host for each, some in zip(roomy, blocks, strict=True) if not some)
        return f"No drift explains this: enough GPUs are free on {hosts}, so it lacks something else.", Tone.CLEAR, []
    helped = [each for each in tallies if each.free + each.lost >= want.units]
    spans_hosts = all(each.free + each.held + each.leaked + each.fenced < want.units for each in tallies)
    if spans_hosts and sum(t.free for t in tallies) < want.units <= sum(t.free + t.lost for t in tallies):
        helped = [each for each in tallies if each.lost]
    if helped:
        found = [finding for each in helped for finding in each.findings if finding.rule in _LEAKS + _WITHHOLDS]
        lost, hosts = count(sum(each.lost for each in helped), "GPU"), listing(each.host for each in helped)
        return f"Drift explains this: it would fit with the {lost} lost to drift on {hosts}.", Tone.DRIFT, found
    if source.facts.problems:
        return f"Cannot tell: {source.name} was not read in full.", Tone.UNKNOWN, []
    return "No drift explains this: too few GPUs are free where it could run.", Tone.CLEAR, []


def _tallies(snapshot: Snapshot, source: Source, owner: Owner, want: Want) -> Iterator[_Tally]:
    eligible = None if owner.eligible is None else set(owner.eligible)
    for machine in snapshot.inventory.machines.values():
        for book in machine.books:
            if (
                book.source is source
                and book.ledger == want.ledger
                and (eligible is None or book.host_name in eligible)
            ):
                offers = [offer for offer in book.offers.values() if _suits(offer, want)]
                findings = [each for each in drift(snapshot.findings_on(machine)) if each.source == source.name]
                if offers:
                    yield _tally(book, offers, findings)


def _suits(offer: Offer, want: Want) -> bool:
    models = [model.lower() for model in (offer.model, *offer.slot_models) if model]
    wanted = (want.model or "").lower()
    return offer.capacity != 0 and (not models or wanted == offer.id.lower() or any(wanted in each for each in models))


def _tally(book: Book, offers: Sequence[Offer], findings: list[Finding]) -> _Tally:
    tally = _Tally(book.host_name, findings)
    for offer in offers:
        counted = offer.is_pool or offer.passthrough
        size = (offer.capacity or offer.devices) if counted else 1
        held = min(size, book.used(offer)) if counted else int(not book.has_room(offer))
        fenced = min(size - held, offer.withheld * size // (offer.devices or 1)) if book.is_open(offer) else size - held
        tally.held += held
        tally.fenced += fenced
        tally.free += size - held - fenced
    tally.leaked = min(tally.held, sum(finding.gpus for finding in findings if finding.rule in _LEAKS))
    tally.held -= tally.leaked
    withheld = min(tally.fenced, sum(finding.gpus for finding in findings if finding.rule in _WITHHOLDS))
    tally.lost = withheld + (tally.leaked if any(map(book.is_open, offers)) else 0)
    return tally
