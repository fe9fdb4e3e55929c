from collections.abc import Iterator

from gpudrift.inventory.join import Inventory
from gpudrift.model.findings import Severity
from gpudrift.model.signs import Wait
from gpudrift.model.text import duration
from gpudrift.rules.base import Place, Rule, Symptom, claim_gpus, claim_keys, said


def check(inventory: Inventory) -> Iterator[Symptom]:
    for source in inventory.sources.values():
        for wait in source.facts.waits:
            age = None if wait.since is None or inventory.now is None else inventory.now - wait.since
            if wait.limit is None or (age is not None and age > wait.limit):
                yield _symptom(inventory, source.name, wait, age)


def _symptom(inventory: Inventory, source: str, wait: Wait, age: float | None) -> Symptom:
    detail = wait.what + (f", for {duration(age)}" if age and age > 0 else "")
    owner = inventory.sources[source].owners.get(wait.owner or "")
    machine, keys, gpus = inventory.machine(wait.host, source), list[str](), 0
    for book in inventory.books(source, wait.host) if owner else ():
        assert machine and owner
        for claim in book.claims_of(owner):
            keys += claim_keys(machine, book, claim)
            gpus += claim_gpus(book, claim) or 0
    place, owners = Place(source, wait.host, wait.ledger), (owner,) if owner else ()
    return Symptom(place, wait.kind.value, detail, [said(wait.proof, detail)], tuple(keys), owners, gpus or None)


RULE = Rule(
    id="stuck-allocation",
    severity=Severity.WARNING,
    title="A bind, node lock or job clean-up that should take seconds has not ended",
    explanation="A step between choosing a GPU and using it, or between ending and giving it back, has stalled. The "
    "GPUs or the whole node stay out of reach meanwhile.",
    harmless=(
        "the first minutes of any pod or epilog",
        "an expired lock on a node that nobody waits for",
        "HAMi's handshake, which newer plugins never answer",
    ),
    advice="Read the log of the scheduler and of its agent on the host: one of them did not finish the step.",
    headlines={
        "bind": "{ledger} has not finished an allocation",
        "lock": "{ledger} holds up new work",
        "clean-up": "{ledger} has not finished cleaning up",
    },
    check=check,
)
