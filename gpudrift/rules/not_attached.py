from collections.abc import Iterator

from gpudrift.inventory.book import Book
from gpudrift.inventory.machine import Machine
from gpudrift.model.findings import Severity
from gpudrift.model.ledger import ClaimState, OwnerState
from gpudrift.model.text import listing
from gpudrift.rules.base import Rule, Symptom, each_book, place_of, said


def check(machine: Machine, book: Book) -> Iterator[Symptom]:
    hardware = machine.hardware
    for guest in machine.guests:
        owner = book.source.owner_of(guest.holder)
        if owner is None or owner.state is not OwnerState.LIVE:
            continue
        seats = machine.seating(book).seats
        attached = [key for key, use in hardware.uses() if any(holder.id == guest.holder.id for holder in use.holders)]
        reached = {key for each in attached for key in hardware.lineage(each)}
        unplaced = any(not hardware.find(key) and key not in seats for key in attached)
        for key, seat in ((key, seat) for key, some in seats.items() for seat in some if seat.offer.passthrough):
            # An mdev or VF whose parent was not read may be on this very card.
            if key in reached or (unplaced and (seat.offer.mediated or seat.offer.capacity != 1)):
                continue
            for claim in seat.claims:
                if claim.owner == owner.id and claim.state is ClaimState.HELD:
                    evidence = [
                        said(claim.proof, f"{book.ledger} gives {key} to {owner.label}"),
                        said(guest.proof, f"its domain has {listing(attached, 8) or 'no host device'}"),
                    ]
                    yield Symptom(place_of(book), "detached", f"{key} of {owner.label}", evidence, (key,), (owner,))


RULE = Rule(
    id="not-attached",
    severity=Severity.WARNING,
    title="A running VM holds a GPU that its domain lacks",
    explanation="The ledger charges a running VM for a GPU, and libvirt's live domain does not have it. The guest is "
    "without its GPU, and nobody else can get it.",
    harmless=(
        "a stopped VM, which has no live domain",
        "a VM that is starting or migrating",
        "a vGPU or VF whose card is not known",
    ),
    advice="Ask the VM's owner to stop and start it, which attaches the recorded GPUs. The card is neither free nor "
    "orphaned: do not release it.",
    headlines={"detached": "{ledger} gives {gpus} to a VM whose domain lacks it"},
    check=each_book(check),
)
