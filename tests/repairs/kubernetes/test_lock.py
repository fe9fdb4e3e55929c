import time

import pytest

from gpudrift.model.text import timestamp
from tests.collectors.kubernetes.live import collect
from tests.lab.kubernetes_objects import hami_node, hami_pod, volcano_node
from tests.repairs.kubernetes.incidents import LOCK, stuck_lock

N1 = hami_node("n1")


def annotations(kube):
    return kube.get(N1)["metadata"]["annotations"]


def relock(kube, value=None):
    kube.patch(N1, {"metadata": {"annotations": {LOCK: value or f"{timestamp(time.time())},ml,next"}}})


def test_only_the_lock_is_removed(kube, operator):
    operator.command("repair", stuck_lock(operator).finding, confirm="n1")
    assert annotations(kube) == N1["metadata"]["annotations"]


@pytest.mark.parametrize(("host", "key"), [(N1, LOCK), (volcano_node("n1"), "hamivgpu")])
def test_a_lock_that_does_not_parse(kube, operator, host, key):
    kube.patch(kube.create(host), {"metadata": {"annotations": {key: "yesterday"}}})
    operator.verified(operator.order("stuck-allocation", "hami-clear-lock"))
    assert key not in annotations(kube) and collect(operator.config).findings == ()


def test_a_new_lock_is_taken_after_the_plan(kube, operator):
    operator.refused(stuck_lock(operator), "fresh", meanwhile=lambda: relock(kube))


def test_a_new_lock_is_taken_at_the_last_moment(kube, operator):
    operator.loses_the_race(stuck_lock(operator), lambda: relock(kube))
    assert annotations(kube)[LOCK].endswith(",ml,next")


def test_a_lock_whose_pod_may_still_be_served_stays(kube, operator):
    """A scheduler with a wrong clock dates it in the future."""
    kube.load([N1, hami_pod("holder", "n1", phase="Pending", bind="allocating", at=int(time.time()))])
    relock(kube, f"{timestamp(time.time() + 8 * 3600)},ml,holder")
    operator.refused(operator.order("stuck-allocation", "hami-clear-lock"), "unused")
