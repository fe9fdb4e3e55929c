"""Each puts a cluster into the state that one action is for, and returns the order for it."""

from gpudrift.repairs.plan import Order
from tests.lab import kubernetes_objects as objects

LOCK = "hami.io/mutex.lock"
FENCE = Order(action="kube-cordon", host="n1", reason="card 3 lost")
UNFENCE = Order(action="kube-uncordon", host="n1")


def open_node(operator):
    operator.kube.create(objects.node("n1", {"nvidia.com/gpu": 2}))
    return FENCE


def fenced_node(operator):
    operator.verified(open_node(operator))
    return UNFENCE


def stuck_lock(operator):
    """Its pod runs, and another waits for the node."""
    host = objects.hami_node("n1", annotations={LOCK: f"{objects.THEN_TEXT},ml,holder"})
    waiter = objects.hami_pod("next", "n1", phase="Pending", bind=None, bound=False)
    operator.kube.load([host, objects.hami_pod("holder", "n1"), waiter])
    return operator.order("stuck-allocation", "hami-clear-lock")


def rejected_pods(operator):
    operator.kube.load(objects.p800_incident())
    return operator.order("full-device-chosen", "kube-delete-rejected", devices=("0000:1a:00.0",))


def stale_devices(operator):
    operator.kube.create(objects.devices(objects.stack_node("s2"), remaining={0: 0}))
    return operator.order("orphaned-object", "kube-delete-orphan")


BY_ACTION = {
    "kube-cordon": open_node,
    "kube-uncordon": fenced_node,
    "hami-clear-lock": stuck_lock,
    "kube-delete-rejected": rejected_pods,
    "kube-delete-orphan": stale_devices,
}
