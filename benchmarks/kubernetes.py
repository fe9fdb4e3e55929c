"""The whole drift report against kubectl, which only fetches the same nodes and pods.

A real kube-apiserver holds 500 HAMi nodes and 5,000 pods with their ReplicaSets and Deployments. Both commands read it
as the account of deploy/kubernetes/read.yaml, and their output is thrown away. Only the client is measured. The fleet
is healthy, so gpudrift reads once: a suspect would cost a second read.
"""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import CPU, GPUDRIFT, MEMORY, WALL, Row, command, race
from tests.harness import gpudrift_json
from tests.lab.kubernetes import BIN, kube_lab
from tests.lab.kubernetes_fleet import load_fleet
from tests.lab.servers import require

NODES = int(os.environ.get("BENCH_KUBE_NODES", 500))
PODS = NODES * 10


def rows() -> Iterator[Row]:
    kubectl = require("kubectl", BIN)
    with tempfile.TemporaryDirectory() as folder, kube_lab(folder) as lab:
        load_fleet(lab, NODES, PODS)
        config = lab.config(Path(folder, "config.toml"))
        code, inventory = gpudrift_json("inventory", "--config", config)
        if code or len(inventory["devices"]) != NODES * 8:
            raise RuntimeError("gpudrift did not read the whole fleet")
        peer = [kubectl, "--kubeconfig", lab.kubeconfig(), "get", "nodes,pods", "-A", "-o", "json"]
        result = race(
            f"Kubernetes, {NODES:,} HAMi nodes and {PODS:,} pods",
            command([GPUDRIFT, "report", "--config", config], os.environ),
            "kubectl get -o json",
            command(peer, os.environ),
        )
    yield result.row(CPU, most_ratio=0.25)
    yield result.row(MEMORY, most_ratio=0.25)
    yield result.row(WALL)
