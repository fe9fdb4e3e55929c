"""Pods come and go in every ledger of a healthy cluster while it is read again and again."""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from gpudrift.model.text import timestamp
from tests.collectors.kubernetes.live import collect, status
from tests.collectors.kubernetes.saved import drift, facts
from tests.lab import kubernetes_objects as objects
from tests.lab.kubernetes import path_of
from tests.lab.servers import CHURN_SECONDS

GPU = {"nvidia.com/gpu": 1}
STACK = objects.stack_node("s1")


def life(kube, pod):
    """Pauses after each write that a kubelet would make."""
    yield kube.create(pod)
    yield kube.patch(pod, {"status": {"phase": "Running"}}, "/status")
    yield kube.call("DELETE", path_of(pod))
    yield kube.delete(pod)


def hami(kube, name):
    def lock(value):
        return kube.patch(objects.node("h1"), {"metadata": {"annotations": {"hami.io/mutex.lock": value}}})

    now = int(time.time())
    deployment = objects.workload("Deployment", name)
    replicas = objects.workload("ReplicaSet", name, deployment)
    yield kube.load([deployment, replicas])
    yield lock(f"{timestamp(now)},ml,{name}")
    pod = objects.hami_pod(name, "h1", memory=40000, bind="allocating", at=now, phase="Pending", owner=replicas)
    steps = life(kube, pod)
    yield next(steps)
    yield lock(None)
    yield next(steps)
    yield kube.delete(deployment)  # and the garbage collector takes the rest
    yield kube.delete(replicas)
    yield from steps


def plugin(kube, name):
    yield from life(kube, objects.pod(name, "p1", GPU, phase="Pending"))


def dra(kube, name):
    pod = objects.pod(name, "d1", phase="Pending")
    steps, claim = life(kube, pod), objects.resource_claim(name, "d1", 0, [pod])
    yield next(steps)
    yield kube.create(claim)
    yield from steps
    yield kube.delete(claim)


def gpustack(kube, name):
    def account(remaining):
        devices = objects.devices(STACK, remaining=remaining)
        return kube.patch(devices, {"status": devices["status"]}, "/status")

    steps = life(kube, objects.stack_pod(name, "s1", phase="Pending"))
    yield next(steps)
    yield account({0: 0})
    yield from steps
    yield account({})


def churn(kube, stop):
    """Each ledger has one card in play, so that every pod takes the place of the one before it."""

    def lives(ledger):
        for number in itertools.count():
            yield from ledger(kube, f"{ledger.__name__}-{number}")

    chance, ledgers = random.Random(1), [lives(ledger) for ledger in (hami, plugin, dra, gpustack)]
    while not stop.is_set():
        next(chance.choice(ledgers))


def test_churn_raises_no_warning(kube, config):
    kube.load([objects.hami_node("h1"), objects.node("p1", GPU), STACK, objects.devices(STACK)])
    kube.load([objects.node("d1"), objects.resource_slice("d1"), objects.pod("next", None, GPU, phase="Pending")])
    stop, end, holders = threading.Event(), time.monotonic() + CHURN_SECONDS, set()
    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn, kube, stop)
        try:
            while not churning.done() and (time.monotonic() < end or len(holders) < 20):
                snapshot = collect(config, settle=0.2)
                assert (status(snapshot), drift(snapshot)) == (("ok", None), []), snapshot.findings
                holders |= {claim.owner for claim in facts(snapshot).claims}
        finally:
            stop.set()
        churning.result()
