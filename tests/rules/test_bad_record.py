from gpudrift.model.signs import BadRecord
from tests.facts import (
    PROOF,
    address,
    cloud,
    down,
    found,
    kube,
    only,
    row,
)


def test_a_record_that_cannot_be_read():
    finding = only(cloud(row(0), BadRecord("n1", "", "row 1 is Allocated with no VM", PROOF, offer="card0")))
    assert (finding.rule, finding.devices) == ("bad-record", (address(0),))


def test_a_record_of_no_host():
    assert only(kube(BadRecord(None, "", "a claim is unreadable", PROOF))).host is None


def test_an_answer_that_failed_is_no_bad_record():
    assert found(down("kubernetes")) == []
