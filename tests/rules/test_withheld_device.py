import pytest

from gpudrift.model.ledger import Fence, FencedBy, HostState
from tests.facts import (
    down,
    found,
    host,
    kube,
    ledger,
    only,
    pool,
)


def test_a_card_that_the_plugin_marked_unhealthy():
    finding = only(kube(pool(8, withheld=1), name="device plugin"))
    assert (finding.rule, finding.severity, finding.gpus) == ("withheld-device", "warning", 1)


@pytest.mark.parametrize("by", list(FencedBy))
def test_only_the_ledgers_own_fence_is_a_warning(by):
    finding = only(ledger(host(fence=Fence(by, "why")), pool(used=0)))
    assert (finding.severity, finding.gpus) == ("warning" if by is FencedBy.LEDGER else "info", 4)


def test_a_host_that_is_down():
    assert found(kube(host(state=HostState.DOWN), pool(8, withheld=8))) == []


def test_it_needs_no_hardware():
    assert found(kube(pool(8, withheld=1)), down("hardware")) == [("withheld-device", 1)]
