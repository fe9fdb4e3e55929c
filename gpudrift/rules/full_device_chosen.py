from collections.abc import Iterator

from gpudrift.inventory.book import Book, cores, memory
from gpudrift.inventory.machine import Machine
from gpudrift.model.findings import Severity
from gpudrift.model.ledger import Claim, ClaimState, Offer
from gpudrift.model.text import count, listing
from gpudrift.rules.base import Rule, Symptom, each_book, offer_keys, place_of, said


def check(machine: Machine, book: Book) -> Iterator[Symptom]:
    refused: dict[str, list[Claim]] = {}
    for claim in book.claims:
        if claim.state is ClaimState.REJECTED:
            offer = book.offers.get(claim.offer)
            if offer and not offer.is_pool and book.is_open(offer) and _lack(book, offer, claim):
                refused.setdefault(offer.id, []).append(claim)
    for offer_id, claims in refused.items():
        offer, owners = book.offers[offer_id], tuple(book.owner(claim) for claim in claims)
        keys, held, fill = offer_keys(machine, book, offer), book.claims_on(offer), _lack(book, offer, claims[0])
        idle = sum(1 for other in book.offers.values() if book.is_open(other) and not book.used(other))
        holders = listing((book.owner(claim).label for claim in held), 2)
        evidence = [said(offer.proof, f"{keys[0]} is full ({fill}), held by {holders}")]
        for claim, owner in zip(claims, owners, strict=True):
            evidence.append(said(claim.proof, f"{owner.label} was sent to it and rejected"))
        detail = f"{keys[0]} ({fill}) rejected {count(len(owners), owners[0].kind)}"
        detail += f" while {count(idle, 'card')} had no work" if idle else ""
        yield Symptom(place_of(book), "full", detail, evidence, keys, owners, traits=(offer.vendor or "",))


def _lack(book: Book, offer: Offer, claim: Claim) -> str | None:
    """How much is held of what the claim finds too little of; None if it fits."""
    held = book.claims_on(offer)
    if not held:
        return None  # it asked for more than the whole card, and no other card would do better
    for taken, asked, limit, unit in (
        (book.used(offer), claim.units, offer.capacity, ""),
        (memory(held), claim.memory_mib, offer.memory_mib, " MiB"),
        (cores(held), claim.cores, offer.cores, " compute shares"),
    ):
        if limit and taken + max(1, asked or 0) > limit:
            return f"{taken} of {limit}{unit}"
    return None if book.has_room(offer) else "taken whole"


RULE = Rule(
    id="full-device-chosen",
    severity=Severity.CRITICAL,
    title="The scheduler keeps sending work to a GPU that has no room",
    explanation="The host rejected work that the scheduler sent to this GPU, and the GPU is still too full for it. "
    "Replacements go to the same GPU and fail too, however many others are idle.",
    harmless=(
        "old rejections on a GPU that has room again",
        "pods that ran until their host rebooted",
        "a host that is cordoned",
    ),
    advice="Scale the rejected workload down, or fence the host. Deleting rejected pods only tidies up.",
    headlines={"full": "{ledger} keeps choosing {gpus} with no room"},
    check=each_book(check),
)
