import pytest
from msgspec.structs import replace

from gpudrift.model.hardware import DeviceKind
from gpudrift.model.ledger import OwnerState
from tests.facts import (
    address,
    card,
    claim,
    found,
    hardware,
    job,
    kube,
    ledger,
    only,
    pod,
    pool,
    process,
    shared,
    slots,
)


def test_one_gpu_whole_and_as_shards():
    source = ledger(pool(used=1), job("7"), slots("7", 2), job("8"), slots("8", 2, units=0, exclusive=False))
    assert (only(source).rule, only(source).devices) == ("double-booked", ("gpu#2",))


def test_one_gpu_in_two_jobs_is_no_undercount():
    assert found(ledger(pool(used=1), job("7"), slots("7", 2), job("8"), slots("8", 2))) == [("double-booked", 1)]


@pytest.mark.parametrize("share", [{"memory_mib": 501}, {"cores": 51}, {"units": 6}, {"exclusive": True}])
def test_shares_beyond_the_card(share):
    source = kube(shared(0), pod("a"), claim("a", 0, **share), pod("b"), claim("b", 0, **share))
    assert found(source) == [("double-booked", 1)]


def test_shares_that_fill_it_exactly():
    share = {"memory_mib": 500, "cores": 50, "units": 5}
    assert found(kube(shared(0), pod("a"), claim("a", 0, **share), pod("b"), claim("b", 0, **share))) == []


def test_shards_among_themselves():
    shard = {"units": 0, "exclusive": False}
    assert found(ledger(pool(used=0), job("7"), slots("7", 2, **shard), job("8"), slots("8", 2, **shard))) == []


@pytest.mark.parametrize("state", [OwnerState.DORMANT, OwnerState.TRANSITION, OwnerState.UNKNOWN])
def test_a_suspended_ending_or_unread_owner(state):
    assert found(ledger(pool(used=1), job("7"), slots("7", 2), job("8", state), slots("8", 2))) == []


@pytest.mark.parametrize(
    ("theirs", "expected"), [((2, 3), []), ((1, 2), [("double-booked", 1)]), ((), [("double-booked", 1)])]
)
def test_parts_of_one_card_clash_only_where_they_overlap(theirs, expected):
    ours = claim("a", 0, slots=(0, 1), exclusive=True)
    assert found(kube(shared(0), pod("a"), ours, pod("b"), claim("b", 0, slots=theirs, exclusive=True))) == expected


@pytest.mark.parametrize(("theirs", "expected"), [(2, []), (1, [("double-booked", 1)])])
def test_two_pods_processes_on_one_vf(theirs, expected):
    vfs = [card(0, kind=DeviceKind.VF, address=address(0, n), uuid=None, index=n, parent=address(0)) for n in (1, 2)]
    uses = [
        replace(process(0, f"pod {name}", pid=ord(name)), device=address(0, n)) for name, n in (("a", 1), ("b", theirs))
    ]
    source = kube(shared(0), pod("a"), claim("a", 0), pod("b"), claim("b", 0))
    assert found(source, hardware(card(0), *vfs, *uses)) == expected
