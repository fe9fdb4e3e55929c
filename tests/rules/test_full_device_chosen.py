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

REJECTED = pod("new", OwnerState.GONE), claim("new", 0, state=ClaimState.REJECTED, memory_mib=250, cores=25)


def holders(number):
    return [each for name in "abcd"[:number] for each in (pod(name), claim(name, 0, memory_mib=250, cores=25))]


@pytest.mark.parametrize(("vendor", "fixed_in"), [("kunlunxin", "2.8.0"), ("nvidia", None)])
def test_rejections_on_a_card_that_is_still_full(vendor, fixed_in):
    finding = only(kube(shared(0, capacity=4, vendor=vendor), shared(1), *holders(4), *REJECTED))
    assert (finding.rule, finding.cause and finding.cause.fixed_in) == ("full-device-chosen", fixed_in)


@pytest.mark.parametrize(
    ("limit", "fill"), [({"memory_mib": 900}, "(750 of 900 MiB)"), ({"cores": 90}, "(75 of 90 compute shares)")]
)
def test_a_card_with_a_slot_says_what_it_lacks(limit, fill):
    assert fill in only(kube(shared(0, **limit), *holders(3), *REJECTED)).summary


def test_work_that_is_too_large_for_an_idle_card():
    assert found(kube(shared(0, memory_mib=200), *REJECTED)) == []


def test_old_rejections_on_a_card_with_room():
    assert found(kube(shared(0, capacity=4), *holders(3), *REJECTED)) == []


def test_a_cordoned_host():
    assert found(kube(host(fence=Fence(FencedBy.US, "x")), shared(0, capacity=4), *holders(4), *REJECTED)) == []


def test_with_the_holders_unread():
    assert found(kube(shared(0, capacity=4), *REJECTED, doubt=(Topic.CLAIMS, Topic.OWNERS))) == []
