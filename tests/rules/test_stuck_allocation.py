import pytest

from gpudrift.model.ledger import ClaimState, OwnerState
from gpudrift.model.signs import Wait, WaitKind
from tests.facts import (
    NOW,
    PROOF,
    claim,
    found,
    kube,
    pod,
    shared,
    snapshot,
)


def wait(**fields):
    return Wait("n1", "", WaitKind.BIND, "pod a is not bound", PROOF, owner="a", **fields)


@pytest.mark.parametrize("timing", [{"since": NOW - 301}, {"limit": None}], ids=["overdue", "endless"])
def test_a_bind_that_has_not_ended(timing):
    source = kube(shared(0), pod("a", OwnerState.WAITING), claim("a", 0, state=ClaimState.PENDING), wait(**timing))
    assert found(source) == [("stuck-allocation", 1)]


def test_the_first_minutes():
    assert found(kube(wait(since=NOW - 299))) == []


def test_with_no_way_to_tell_its_age():
    assert found(kube(wait())) == []
    assert snapshot(kube(wait(since=0)), now=None).findings == ()
