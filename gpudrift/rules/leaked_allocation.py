from collections.abc import Iterator

from gpudrift.inventory.book import Book, units
from gpudrift.inventory.machine import Machine
from gpudrift.inventory.source import Extent
from gpudrift.inventory.views import use_label
from gpudrift.model.facts import Topic
from gpudrift.model.findings import Evidence, Severity
from gpudrift.model.ledger import Claim, Offer, OwnerState
from gpudrift.model.signs import ClueKind
from gpudrift.model.text import count, listing
from gpudrift.rules.base import (
    Rule,
    Symptom,
    claim_gpus,
    claim_keys,
    each_book,
    offer_keys,
    owner_said,
    place_of,
    said,
    slot_keys,
)
from gpudrift.rules.missing_allocation import shortfalls


def check(machine: Machine, book: Book) -> Iterator[Symptom]:
    for offer in book.offers.values():
        if offer.used and offer.used > units(book.claims_on(offer)):
            yield from _unowned_count(machine, book, offer)
    for claims in book.held.values():
        for claim in claims:
            yield from _dead_claim(machine, book, claim)


def _unowned_count(machine: Machine, book: Book, offer: Offer) -> Iterator[Symptom]:
    claims = book.claims_on(offer)
    owners = book.extent(Topic.OWNERS)
    if owners is Extent.WHOLE and book.whole(Topic.CLAIMS):
        unchecked = None
    elif owners is Extent.UNASKED and book.host and book.host.idle and not claims:
        unchecked = "no list of jobs was given, and a suspended job looks the same"
    else:
        return
    # An owner that lost its record still accounts for what it was charged.
    surplus = (offer.used or 0) - units(claims) - sum(short for _, _, short in shortfalls(book))
    if surplus <= 0:
        return
    evidence = [said(offer.proof, f"{book.ledger} counts {offer.used} of {offer.capacity} as used")]
    if unchecked:
        evidence.append(Evidence(book.source.name, "the host is idle"))
    else:
        holders = listing(f"{book.owner(claim).label} holds {claim.units}" for claim in claims if claim.units)
        listed = book.source.proof_of(Topic.OWNERS)
        says = f"only {holders}" if holders else "nothing on this host holds any"
        evidence.append(said(listed, says) if listed else Evidence(book.source.name, says))
    slots = sorted(set(offer.used_slots or ()) - {slot for claim in claims if claim.units for slot in claim.slots})
    if offer.is_pool:
        keys = slot_keys(machine, book, offer, slots) if len(slots) == surplus else ()
    else:
        keys = offer_keys(machine, book, offer)
    for key in keys:
        shown = [*evidence, *_still_on(machine, key)]
        gpus = None if offer.is_pool else surplus
        yield Symptom(place_of(book), "counter", key, shown, (key,), gpus=gpus, unchecked=unchecked)
    if not keys:
        yield Symptom(place_of(book), "counter", "", evidence, gpus=surplus, pool=offer.id, unchecked=unchecked)


def _dead_claim(machine: Machine, book: Book, claim: Claim) -> Iterator[Symptom]:
    owner = book.owner(claim)
    if owner.state is OwnerState.GONE:
        pattern = "gone"
    elif owner.state in (OwnerState.LIVE, OwnerState.DORMANT) and owner.hosts and claim.host not in owner.hosts:
        pattern = "elsewhere"
    else:
        return
    keys = claim_keys(machine, book, claim)
    what = listing(keys) or count(claim.units, "GPU")
    evidence = [said(claim.proof, f"{book.ledger} gives {what} to {owner.label}"), owner_said(owner)]
    evidence += [each for key in keys for each in _still_on(machine, key)]
    frame = "", f" for {owner.label}"
    yield Symptom(place_of(book), pattern, what, evidence, keys, (owner,), claim_gpus(book, claim), frame=frame)


def _still_on(machine: Machine, key: str) -> list[Evidence]:
    uses = machine.hardware.uses_on(key)
    return [said(use.proof, f"{use_label(machine, use)} is on {key}") for use in uses if not use.resident]


RULE = Rule(
    id="leaked-allocation",
    severity=Severity.WARNING,
    title="A ledger counts GPUs as used and no live owner on that host holds them",
    explanation="The ledger's own count is higher than what its jobs, pods or VMs hold, or it keeps a record for an "
    "owner that has ended or runs elsewhere. Nothing can use those GPUs, so work waits beside idle hardware.",
    harmless=(
        "a suspended job, or a stopped VM that keeps its GPUs",
        "a migration, or an owner that is starting or ending",
        "a list of owners that failed or may hide some",
        "a host that is down or has not registered yet",
    ),
    advice="Check that nothing runs on these GPUs, then release them in the ledger.",
    headlines={
        "counter": "{ledger} counts {gpus} as used that nothing holds",
        "gone": "{ledger} keeps {gpus} for an owner that is gone",
        "elsewhere": "{ledger} keeps {gpus} for an owner that runs on another host",
    },
    check=each_book(check),
    clues=(ClueKind.FAILED_RELEASE, ClueKind.OTHER_ACCOUNTING_ERROR, ClueKind.UNRECORDED_HOLDER),
)
