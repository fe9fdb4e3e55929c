import pytest

from gpudrift.inventory.why import why
from gpudrift.model.facts import Topic
from gpudrift.model.ledger import OwnerState, Want
from tests.facts import (
    address,
    card,
    cards,
    claim,
    cloud,
    domain,
    hardware,
    hypervisor,
    job,
    kube,
    ledger,
    on_bus,
    pod,
    pool,
    process,
    row,
    shared,
    slots,
    snapshot,
    thing,
    uuid,
    vm,
)


def answer(subject, *sources):
    (match,) = why(snapshot(*sources), subject).matches
    return match


def waiting(**fields):
    return job("9", OwnerState.WAITING, hosts=(), wants=(Want("", 4),), **{"short_of_gpus": True} | fields)


def test_a_leak_explains_a_wait():
    match = answer("9", ledger(pool(used=2), waiting(reason="Resources")))
    assert (match.tone, match.findings[0].rule) == ("drift", "leaked-allocation")
    assert any("2 free, 0 held, 2 leaked, 0 fenced" in detail.text for detail in match.details)


@pytest.mark.parametrize(
    "records",
    [
        (pool(used=2), waiting(short_of_gpus=False, reason="QOSMaxGRESPerUser")),
        (pool(used=2), waiting(eligible=("n2",))),
        (pool(used=3), job("7"), slots("7", 0, 1), waiting()),
        (pool(used=0), waiting()),
    ],
    ids=["quota", "leak elsewhere", "leak too small", "gpus are free"],
)
def test_no_drift_explains_it(records):
    assert answer("job 9", ledger(*records)).verdict.startswith("No drift explains this")


def test_a_partial_source_cannot_tell():
    assert answer("9", ledger(pool(used=4), waiting(), doubt=(Topic.OWNERS,))).tone == "unknown"


def test_the_database_alone_never_says_yes():
    match = answer("n1", cloud(row(0)))
    assert (match.tone, match.devices[0].safe) == ("unknown", "cannot tell")


def test_each_card_of_a_hypervisor():
    source = cloud(row(0), row(1), row(2), vm("a"), claim("a", 0), vm("b"))
    seen = [on_bus(n, set_aside=True) for n in range(3)]
    match = answer("N1.example.org", source, hypervisor(*seen, *domain("a", address(0)), *domain("b", address(1))))
    assert ([each.safe for each in match.devices], match.tone) == (["no", "no", "yes"], "drift")


@pytest.mark.parametrize(
    "subject",
    ["02:00.0", "00000000:02:00.0", "pci_0000_02_00_0", uuid(1), uuid(1)[4:], f"{uuid(1)}::3", "n1/1", "n1 02:00.0"],
)
def test_any_spelling_of_a_card(subject):
    assert answer(subject, hardware(*cards(2))).devices[0].device.key == address(1)


def test_from_a_pid_to_its_owners_and_from_a_user_to_their_work():
    sources = (
        kube(shared(0), thing("web", noun="Deployment"), pod("a", parent="web", user="ann"), claim("a", 0)),
        hardware(card(0), process(0, "pod a")),
    )
    assert answer("900", *sources).details[0].text == "pod a, in Deployment web"
    assert answer("ann", *sources).details[0].label == "pod a"
    assert why(snapshot(*sources), "nobody").matches == ()
