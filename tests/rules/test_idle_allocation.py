import pytest

from gpudrift.model.facts import Topic
from gpudrift.model.ledger import OwnerState
from tests.facts import (
    NOW,
    card,
    claim,
    cloud,
    down,
    hardware,
    job,
    ledger,
    only,
    pool,
    process,
    row,
    slots,
    snapshot,
    vm,
)


def held_since(seconds):
    return ledger(pool(1, used=1), job("7", since=NOW - seconds), slots("7", 0))


def test_a_job_with_no_process_for_hours():
    finding = only(held_since(7200), hardware(card(0)))
    assert (finding.rule, finding.severity) == ("idle-allocation", "info")


def test_a_vm_that_was_stopped_long_ago():
    assert only(cloud(row(0), vm("a", OwnerState.DORMANT, since=0), claim("a", 0))).rule == "idle-allocation"


@pytest.mark.parametrize(
    "sources",
    [
        (held_since(600), hardware(card(0))),
        (held_since(7200), hardware(card(0), process(0, "job 7"))),
        (held_since(7200), hardware(card(0), process(0, "container c"))),
        (held_since(7200), hardware(card(0), process(0, name="nvidia-cuda-mps-server", resident=True))),
        (cloud(row(0), vm("a", since=0), claim("a", 0)), hardware(card(0))),
        (held_since(7200), hardware(card(0), whole=(Topic.CARDS,))),
        (held_since(7200), down("hardware")),
    ],
    ids=["starting", "busy", "anybody's process", "mps", "running vm", "processes unread", "probe down"],
)
def test_not_known_to_be_idle(sources):
    assert snapshot(*sources).findings == ()
