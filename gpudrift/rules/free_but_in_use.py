from collections.abc import Iterator

from gpudrift.inventory.book import Book
from gpudrift.inventory.machine import Machine
from gpudrift.model.findings import Severity
from gpudrift.model.signs import ClueKind
from gpudrift.rules.base import Rule, Symptom, each_book
from gpudrift.rules.intruders import EXCESS, FREE, TAKEN, intruders


def check(machine: Machine, book: Book) -> Iterator[Symptom]:
    return (symptom for symptom in intruders(machine, book) if symptom.pattern != TAKEN)


RULE = Rule(
    id="free-but-in-use",
    severity=Severity.CRITICAL,
    title="A ledger offers a GPU as free while a VM or process occupies it",
    explanation="The host shows a process or a VM on a GPU that the ledger will hand out next. The next job runs out "
    "of memory, or the next VM fails to start. Where GPUs cannot be matched to cards, counts are compared.",
    harmless=(
        "daemons that belong on a GPU, such as DCGM, the MPS server and Xorg",
        "an owner that is starting or ending",
        "a job that holds a shard of the GPU, or opens a small context on it beside its own",
        "a GPU that is already fenced",
    ),
    advice="Stop new work on the host with `gpudrift fence`. Then ask the process's user to end it, or end it on the "
    "host with `kill PID`; for a VM, correct the ledger.",
    headlines={
        FREE: "{ledger} offers {gpus} as free while in use",
        EXCESS: "{ledger} offers {gpus} as free while in use",
    },
    check=each_book(check),
    hides=("missing-allocation", "leaked-allocation"),
    clues=(ClueKind.DISCOVERY_BROKEN,),
)
