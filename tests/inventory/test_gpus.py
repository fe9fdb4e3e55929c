from msgspec.structs import replace

from gpudrift.model.facts import Topic
from tests.facts import (
    address,
    card,
    cards,
    hardware,
    job,
    kube,
    ledger,
    mig,
    pool,
    process,
    shared,
    slots,
    snapshot,
    uuid,
)


def states(*sources):
    return {gpu.key: (gpu.state, *(view.state for view in gpu.views)) for gpu in snapshot(*sources).gpus()}


def test_a_pool_is_listed_by_slot_until_hardware_names_its_cards():
    source = ledger(pool(2, used=1, used_slots=(1,)), job("7"), slots("7", 1))
    assert states(source) == {"gpu#0": ("free", "free"), "gpu#1": ("held", "held")}
    assert states(source, hardware(*cards(2, minors=(0, 1)), process(1, "job 7"))) == {
        address(0): ("free", "idle", "free"),
        address(1): ("held", "busy", "held"),
    }


def test_slots_that_cannot_be_placed_are_unknown_unless_the_holders_show_them():
    source = ledger(pool(2, used=1, used_slots=(1,)), job("7"), slots("7", 1))
    assert set(states(source, hardware(*cards(2))).values()) == {("unknown", "idle", "unknown")}
    assert states(source, hardware(*cards(2), process(0, "job 7"))) == {
        address(0): ("held", "busy", "held"),
        address(1): ("free", "idle", "free"),
    }


def test_a_card_that_only_the_ledger_has():
    (_, ghost) = snapshot(kube(shared(0), shared(1)), hardware(card(0))).gpus()
    assert (ghost.uuid, ghost.state, ghost.memory_mib) == (uuid(1), "drifted", None)
    assert [(view.state, view.disagrees) for view in ghost.views] == [("absent", True), ("free", True)]


def test_partitions_follow_their_card():
    listed = snapshot(hardware(mig(0, 0), card(1), card(0, split=True))).gpus()
    assert [(gpu.kind, gpu.parent) for gpu in listed] == [("card", None), ("mig", address(0)), ("card", None)]


def test_unread_claims_are_not_free():
    assert states(kube(shared(0), doubt=(Topic.CLAIMS,))) == {uuid(0): ("unknown", "unknown")}


def test_a_card_and_its_partition_whose_uuids_were_zeroed_alike():
    part = replace(mig(0, 0), uuid=uuid(0).replace("GPU", "MIG"), parent=uuid(0))
    listed = snapshot(hardware(card(0, address=None), part)).gpus()
    assert [(gpu.kind, gpu.parent) for gpu in listed] == [("card", None), ("mig", uuid(0))]
