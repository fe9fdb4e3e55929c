from gpudrift.model.ledger import Fence, FencedBy
from tests.facts import (
    card,
    cards,
    claim,
    cloud,
    down,
    found,
    hardware,
    host,
    kube,
    ledger,
    only,
    pod,
    pool,
    row,
    shared,
    vm,
)

PLUGIN = {"name": "device plugin"}


def test_two_pools_that_exceed_the_host():
    finding = only(ledger(pool(used=0)), kube(pool(), **PLUGIN), hardware(*cards(4)))
    assert (finding.rule, finding.gpus, finding.confidence) == ("offered-twice", 4, "observed")


def test_without_hardware_two_pools_are_only_suspected():
    assert only(ledger(pool(used=0)), kube(pool(), **PLUGIN), down("hardware")).confidence == "suspected"


def test_one_card_by_uuid_and_by_address():
    assert found(kube(shared(0)), cloud(row(0)), hardware(card(0))) == [("offered-twice", 1)]


def test_two_ledgers_that_split_the_cards():
    assert found(ledger(pool(used=0)), kube(pool(), **PLUGIN), hardware(*cards(8))) == []
    assert found(kube(shared(0)), cloud(row(1)), hardware(*cards(2))) == []


def test_pools_of_two_vendors():
    assert found(ledger(pool(used=0, vendor="amd")), kube(pool(vendor="nvidia"), **PLUGIN)) == []


def test_a_host_that_is_cordoned_in_one():
    cordoned = host(fence=Fence(FencedBy.PERSON, "lent to Slurm"))
    assert found(ledger(pool(used=0)), kube(cordoned, pool(), **PLUGIN), hardware(*cards(4))) == []


def test_a_scheduler_in_a_pod_that_holds_every_gpu():
    outer = kube(pool(), pod("slurmd"), claim("slurmd", units=4), **PLUGIN)
    assert found(ledger(pool(used=0)), outer, hardware(*cards(4))) == []


def test_a_scheduler_in_a_guest():
    inner = ledger(host("guest"), pool(1, host="guest", used=0))
    assert found(inner, cloud(row(0), vm("guest"), claim("guest", 0))) == []


def test_two_clusters_that_reuse_a_node_name():
    assert found(ledger(pool(used=0)), ledger(pool(used=0), name="Other")) == []


def test_with_one_ledger_down():
    assert found(ledger(pool(used=0)), down("kubernetes"), hardware(*cards(4))) == []


def test_a_probe_that_saw_only_some_cards_leaves_it_suspected():
    assert only(ledger(pool(used=0)), kube(pool(), **PLUGIN), hardware(card(0), whole=())).confidence == "suspected"
