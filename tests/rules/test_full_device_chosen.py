import pytest

from gpudrift.model.facts import Topic
from gpudrift.model.ledger import ClaimState, Fence, FencedBy, OwnerState
from tests.facts import (
    claim,
    found,
    host,
    kube,
    only,
    pod,
    shared,
)

REJECTED = pod("new", OwnerState.GONE), claim("new", 0, state=ClaimState.REJECTED, memory_mib=250)


def holders(number):
    return [each for name in "abcd"[:number] for each in (pod(name), claim(name, 0, memory_mib=250))]


@pytest.mark.parametrize(("vendor", "fixed_in"), [("kunlunxin", "2.8.0"), ("nvidia", None)])
def test_rejections_on_a_card_that_is_still_full(vendor, fixed_in):
    finding = only(kube(shared(0, capacity=4, vendor=vendor), shared(1), *holders(4), *REJECTED))
    assert (finding.rule, finding.cause and finding.cause.fixed_in) == ("full-device-chosen", fixed_in)


def test_a_card_with_a_slot_and_too_little_memory():
    assert found(kube(shared(0, memory_mib=900), *holders(3), *REJECTED)) == [("full-device-chosen", 1)]


def test_old_rejections_on_a_card_with_room():
    assert found(kube(shared(0, capacity=4), *holders(3), *REJECTED)) == []


def test_a_cordoned_host():
    assert found(kube(host(fence=Fence(FencedBy.US, "x")), shared(0, capacity=4), *holders(4), *REJECTED)) == []


def test_with_the_holders_unread():
    assert found(kube(shared(0, capacity=4), *REJECTED, doubt=(Topic.CLAIMS, Topic.OWNERS))) == []
