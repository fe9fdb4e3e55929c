import pytest

from gpudrift.model.facts import Topic
from gpudrift.model.ledger import OwnerState
from tests.facts import (
    address,
    claim,
    cloud,
    domain,
    found,
    hypervisor,
    mdev,
    on_bus,
    only,
    row,
    vm,
)


def test_a_domain_without_its_card():
    source = cloud(row(0), row(1), vm("a"), claim("a", 0), claim("a", 1))
    finding = only(source, hypervisor(on_bus(0), on_bus(1), *domain("a", address(0))))
    assert (finding.rule, finding.devices) == ("not-attached", (address(1),))


@pytest.mark.parametrize("state", [OwnerState.DORMANT, OwnerState.TRANSITION])
def test_a_vm_that_is_stopped_or_starting(state):
    assert found(cloud(row(0), vm("a", state), claim("a", 0)), hypervisor(on_bus(0), *domain("a"))) == []


@pytest.mark.parametrize("known", [True, False])
def test_a_vgpu_on_the_card_or_on_an_unknown_one(known):
    part = mdev(0, 0, "t")
    source = cloud(row(0, capacity=4, mediated=True), vm("a"), claim("a", 0))
    assert found(source, hypervisor(on_bus(0), *[part][:known], *domain("a", part.uuid), whole=(Topic.GUESTS,))) == []


def test_with_libvirt_unread():
    assert found(cloud(row(0), vm("a"), claim("a", 0)), hypervisor(on_bus(0), whole=(Topic.BUS,))) == []


def test_two_vms_on_each_others_cards_are_one_finding():
    source = cloud(row(0), row(1), vm("a"), vm("b"), claim("a", "0"), claim("b", "1"))
    seen = hypervisor(on_bus(0), on_bus(1), *domain("a", address(1)), *domain("b", address(0)))
    assert found(source, seen) == [("wrong-holder", 2)]
