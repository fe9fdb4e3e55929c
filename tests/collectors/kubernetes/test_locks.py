import pytest

from gpudrift.model.text import timestamp
from tests.collectors.kubernetes.saved import drift, read
from tests.lab.kubernetes_objects import THEN, THEN_TEXT, hami_node, hami_pod, pod, unschedulable

STUCK = [("stuck-allocation", "n1")]
LOCK = f"{THEN_TEXT},ml,holder"
GATED = {
    "type": "PodScheduled",
    "status": "False",
    "reason": "SchedulingGated",
    "message": "Scheduling is blocked due to non-empty scheduling gates",
}


def locked(value=LOCK):
    return hami_node("n1", annotations={"hami.io/mutex.lock": value})


def waiter(born=THEN, **options):
    item = pod("next", None, {"nvidia.com/gpu": 1}, phase="Pending", **options)
    item["metadata"]["creationTimestamp"] = timestamp(born)
    return item


def test_a_lock_that_outlives_its_pods_start_while_another_waits():
    items = locked(), hami_pod("holder", "n1"), waiter()
    assert drift(read(*items, now=THEN + 10)) == []
    (finding,) = read(*items, now=THEN + 180).findings
    assert (finding.rule, finding.actions) == ("stuck-allocation", ("hami-clear-lock",))
    assert "ml/next" in finding.summary


def test_a_lock_on_a_node_that_is_down_holds_nobody_up():
    assert drift(read(hami_node("n1", annotations={"hami.io/mutex.lock": LOCK}, ready=False), waiter())) == []


def test_a_pod_that_the_scheduler_turned_away_because_of_the_lock():
    assert drift(read(locked(), waiter(status=unschedulable("node n1 has been locked within 5m0s")))) == STUCK


def test_a_young_lock_whose_pod_is_being_served():
    holder = hami_pod("holder", "n1", phase="Pending", bind="allocating")
    assert drift(read(locked(), holder, waiter(), now=THEN + 180)) == []


@pytest.mark.parametrize(
    "others",
    [
        [],
        [waiter(status=unschedulable("0/1 nodes are available: 1 Insufficient memory."))],
        [waiter(status={"conditions": [GATED]})],
        [waiter(nodeSelector={"pool": "elsewhere"})],
        [waiter(born=THEN + 3595)],
    ],
)
def test_an_expired_lock_that_holds_nobody_up(others):
    assert drift(read(locked(), *others)) == []


@pytest.mark.parametrize("value", [f"{THEN_TEXT},ml", "2026-01-01 00:00:00", "", "2026-13-45T00:00:00Z"])
def test_a_lock_that_does_not_parse_blocks_the_node_for_good(value):
    assert drift(read(locked(value))) == STUCK


def beating(value):
    host = locked(value)
    host["status"]["conditions"][0]["lastHeartbeatTime"] = THEN_TEXT
    return host


def test_a_lock_from_the_future():
    value = f"{timestamp(THEN + 8 * 3600)},ml,holder"
    assert drift(read(locked(value), now=None)) == [], "nothing says when this was saved"
    assert drift(read(locked(value))) == drift(read(beating(value), now=None)) == STUCK


@pytest.mark.parametrize(("locked_at", "now"), [(THEN + 1700, None), (THEN + 7200, THEN + 7205)])
def test_a_lock_that_is_only_later_than_the_last_heartbeat(locked_at, now):
    assert drift(read(beating(f"{timestamp(locked_at)},ml,holder"), now=now)) == []
