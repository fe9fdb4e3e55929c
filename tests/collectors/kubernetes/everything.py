"""A cluster with drift in every ledger, and a secret wherever a cluster can hold one."""

from tests.lab import kubernetes_objects as objects

SECRET = "hunter2-planted"
NAMES = ("acme", "payroll")
DRIFT = [
    ("bad-record", "acme-stack"),
    ("double-booked", "acme-volcano"),
    ("full-device-chosen", "acme-xpu"),
    ("leaked-allocation", "acme-dra"),
    ("missing-allocation", "acme-hami.example.org"),
    ("orphaned-object", "acme-gone"),
    ("orphaned-object", "acme-stack"),
    ("stuck-allocation", "acme-hami.example.org"),
    ("withheld-device", "acme-plain"),
]


def everything():
    stack, hami, gpu = objects.stack_node("acme-stack"), "acme-hami.example.org", {"nvidia.com/gpu": 1}
    model, deployment = objects.model_deployment("payroll-chat"), objects.workload("Deployment", "payroll-web")
    replicas = objects.workload("ReplicaSet", "payroll-web-1", deployment)
    private = objects.container("payroll", gpu, env=[{"name": "KEY", "value": SECRET}], args=[SECRET], command=[SECRET])
    lock = {"hami.io/mutex.lock": f"{objects.THEN_TEXT},payroll"}
    items = [
        *objects.p800_incident("acme-xpu"),
        objects.hami_node(hami, annotations=lock, labels={"acme.example/team": "payroll"}),
        *(deployment, replicas, objects.hami_pod("payroll-web-1-a", hami, owner=replicas)),
        objects.pod("payroll-bypass", hami, containers=[private], namespace="payroll"),
        objects.pod("payroll-next", None, gpu, phase="Pending", nodeSelector={"acme.example/team": "payroll"}),
        objects.volcano_node("acme-volcano"),
        *(objects.volcano_pod(f"payroll-{name}", "acme-volcano", 2000) for name in "ab"),
        objects.node("acme-plain", {"nvidia.com/gpu": 4}, {"nvidia.com/gpu": 3}),
        *(objects.node("acme-dra"), objects.resource_slice("acme-dra")),
        objects.resource_claim("payroll-claim", "acme-dra", 0, [objects.pod("payroll-ended", "acme-dra")]),
        *(stack, objects.devices(stack, remaining={0: 0}), objects.devices(objects.stack_node("acme-gone"), 4)),
        *(objects.instance_type(6), objects.instance("payroll-book", "acme-stack")),
        *(objects.stack_pod("payroll-replica", "acme-stack", owner=model), objects.service("payroll-chat", model)),
        objects.model_deployment("payroll-other"),
    ]
    for item in items:
        metadata = item["metadata"]
        metadata["annotations"] = metadata.get("annotations", {}) | {"example.org/last-applied": SECRET}
        metadata["labels"] = metadata.get("labels", {}) | {"example.org/key": SECRET}
    return items
