import pytest

from tests.collectors.kubernetes.saved import drift, facts, read
from tests.lab.kubernetes_objects import card, pod, volcano_node, volcano_pod

A = card("v1", 0)


@pytest.mark.parametrize(("labels", "scale"), [({}, 1), ({"nvidia.com/gpu.memory": "23034"}, 10)])
def test_memory_is_in_blocks_unless_a_label_gives_their_size(labels, scale):
    snapshot = read(volcano_node("v1", labels=labels), volcano_pod("p", "v1", 500))
    (offer,), (claim,) = facts(snapshot).offers, facts(snapshot).claims
    assert (offer.ledger, offer.uuid, offer.model, offer.memory_mib) == ("Volcano", A, "L4", 2303 * scale)
    assert (claim.offer, claim.memory_mib, claim.cores, drift(snapshot)) == (A, 500 * scale, 20, [])


@pytest.mark.parametrize(
    ("pods", "rule"),
    [
        ([volcano_pod(name, "v1", 2000) for name in "ab"], "double-booked"),
        ([pod("p", "v1", {"volcano.sh/vgpu-number": 1})], "missing-allocation"),
        ([volcano_pod("p", "v1", "many")], "bad-record"),
    ],
)
def test_drift(pods, rule):
    assert drift(read(volcano_node("v1"), *pods)) == [(rule, "v1")]


def test_a_failed_pod_holds_nothing():
    assert (
        drift(read(volcano_node("v1"), volcano_pod("a", "v1", 2000), volcano_pod("b", "v1", 2000, phase="Failed")))
        == []
    )


def test_the_scheduler_ignores_a_node_that_lacks_one_of_its_resources():
    assert drift(read(volcano_node("v1", allocatable={"volcano.sh/vgpu-cores": 0}))) == [("withheld-device", "v1")]


def test_a_register_with_no_plugin_behind_it_is_a_leftover():
    host = volcano_node("v1")
    host["status"]["capacity"] = {}
    assert facts(read(host)).offers == []


def test_its_lock_has_a_key_of_its_own():
    host = volcano_node("v1")
    host["metadata"]["annotations"]["hamivgpu"] = "yesterday"
    assert drift(read(host)) == [("stuck-allocation", "v1")]


def test_a_register_that_was_deleted_under_a_running_pod():
    host = volcano_node("v1")
    host["metadata"]["annotations"] = {}
    assert drift(read(host, volcano_pod("p", "v1", 500))) == [("bad-record", "v1")]
