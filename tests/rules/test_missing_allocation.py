import pytest

from gpudrift.model.facts import Topic
from gpudrift.model.ledger import ClaimState, HostState, OwnerState, Want
from tests.facts import (
    address,
    claim,
    cloud,
    domain,
    found,
    host,
    hypervisor,
    job,
    ledger,
    mdev,
    on_bus,
    only,
    pool,
    row,
    slots,
    vm,
)

WANTS_TWO = (Want("", 2, "n1"),)


def test_a_running_vm_with_too_few_rows():
    finding = only(cloud(row(0), row(1), vm("a", wants=WANTS_TWO), claim("a", 0)))
    assert (finding.rule, finding.gpus, finding.cause.id) == ("missing-allocation", 1, "cloudstack-stats-reset")


def test_a_damaged_job_is_not_also_a_leak():
    assert found(ledger(pool(used=2), job("6", wants=WANTS_TWO))) == [("missing-allocation", 2)]
    assert found(ledger(pool(used=3), job("6", wants=WANTS_TWO))) == [
        ("missing-allocation", 2),
        ("leaked-allocation", 1),
    ]


def test_a_log_names_the_devices_even_in_a_partial_answer():
    dropped = claim("a", 1, state=ClaimState.DROPPED)
    assert only(cloud(row(1), vm("a"), dropped, doubt=(Topic.CLAIMS,))).devices == (address(1),)


def test_a_log_line_from_before_the_vm_got_new_rows():
    dropped = claim("a", 1, state=ClaimState.DROPPED)
    assert found(cloud(row(0), row(1), vm("a", wants=(Want("", 1, "n1"),)), claim("a", 0), dropped)) == []


def test_a_counter_below_what_jobs_hold():
    records = pool(used=1), job("7"), slots("7", 0, 1, 2)
    assert found(ledger(*records)) == [("missing-allocation", 2)]
    assert found(ledger(host(state=HostState.STARTING), *records)) == []


@pytest.mark.parametrize("state", [OwnerState.TRANSITION, OwnerState.WAITING, OwnerState.GONE])
def test_an_owner_that_is_not_running(state):
    assert found(cloud(row(0), vm("a", state, wants=WANTS_TWO))) == []


def test_rows_that_were_read_only_in_part():
    assert found(cloud(row(0), vm("a", wants=WANTS_TWO), doubt=(Topic.CLAIMS,))) == []


@pytest.mark.parametrize(("wanted", "charged", "missing"), [(2, 2, 0), (1, 1, 1), (2, 1, 1)])
def test_a_domain_with_more_of_a_card_than_it_is_charged_for(wanted, charged, missing):
    parts = [mdev(0, number, "t") for number in range(2)]
    owner = vm("a", wants=(Want("", wanted, "n1"),))
    source = cloud(row(0, capacity=4, mediated=True), owner, claim("a", 0, units=charged))
    seen = hypervisor(on_bus(0), *parts, *domain("a", *(part.uuid for part in parts)))
    assert found(source, seen) == [("missing-allocation", 1)] * missing
