"""Hardware facts without SSH. dcgm-exporter needs a GPU, so its text is written here."""

import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from tests.collectors.kubernetes.live import collect, status
from tests.collectors.kubernetes.saved import drift, facts
from tests.harness import gpudrift, gpudrift_json
from tests.lab.kubernetes_objects import card, hami_node, pod
from tests.lab.servers import free_port, require, running, wait_until

SELECTOR = 'dcgm_selector = "app=dcgm"'
SICK = [("unhealthy-device", "acme-1")]


def metrics(host, cards=2):
    """The second card has failed to remap a row."""
    return "".join(
        f'DCGM_FI_DEV_{name}{{gpu="{index}",UUID="{card(host, index)}",pci_bus_id="00000000:3{index}:00.0",'
        f'modelName="NVIDIA L40S",Hostname="{host}",pod="payroll"}} {value}\n'
        for index in range(cards)
        for name, value in (("FB_USED", 68), ("FB_FREE", 46000), ("ROW_REMAP_FAILURE", index), ("GPU_TEMP", 40))
    ).encode()


def exporter(host, namespace="gpu-operator"):
    """It has no address, so the API server dials nothing."""
    item = pod(f"dcgm-{host}", host, namespace=namespace)
    item["metadata"]["labels"] = {"app": "dcgm"}
    return item


@pytest.fixture
def proxied(kube, front, tmp_path):
    """The real server authorizes each request and finds the pod. Where it would then dial, the test answers."""
    answers = {"acme-1": metrics("acme-1"), "acme-2": metrics("acme-2", cards=1)}

    def as_exporter(request):
        if request.path.endswith(":9400/proxy/metrics") and request.forward().status_code not in (403, 404):
            body = answers.get(request.path.partition("/dcgm-")[2].partition(":")[0])
            return request.answer(200 if body else 503, body or b"no route")
        return None

    front.intercept = as_exporter
    return kube.config(tmp_path / "config.toml", extra=SELECTOR, server=front.url)


def test_nothing_is_scraped_unless_asked(kube, front, fronted):
    kube.load([hami_node("acme-1"), exporter("acme-1")])
    assert facts(collect(fronted)).devices == [] and not any("proxy" in path for path in front.seen)


def test_through_the_pod_proxy_a_card_that_is_not_shown_is_no_ghost(kube, proxied):
    kube.load([hami_node("acme-1"), exporter("acme-1"), hami_node("acme-2"), exporter("acme-2")])
    snapshot = collect(proxied)
    assert (status(snapshot), drift(snapshot), len(facts(snapshot).devices)) == (("ok", None), SICK, 3)
    assert "cannot prove that a card is missing" in " ".join(snapshot.sources[0].notes)


def test_exporters_that_are_dead_forbidden_or_absent(kube, proxied):
    kube.load([hami_node(f"acme-{number}") for number in (1, 2, 3)])
    assert status(collect(proxied)) == ("partial", "no running pod matches dcgm_selector")
    kube.load([exporter("acme-1"), exporter("acme-2", "ml"), exporter("acme-3")])
    snapshot = collect(proxied)
    assert drift(snapshot) == SICK
    assert {(problem.cause, *problem.hosts) for problem in snapshot.sources[0].problems} == {
        ("this account may not use the pod proxy (403)", "acme-2"),
        ("dcgm-exporter could not be read (503)", "acme-3"),
    }


def test_an_anonymized_capture_keeps_the_metrics_and_no_name(kube, proxied, tmp_path):
    kube.load([hami_node("acme-1"), exporter("acme-1"), hami_node("acme-3"), exporter("acme-3")])
    gpudrift("capture", tmp_path / "capture", "--config", proxied, "--anonymize")
    _, report = gpudrift_json("report", "--from", tmp_path / "capture")
    assert [finding["rule"] for finding in report["findings"]] == ["unhealthy-device"] and not report["complete"]
    with zipfile.ZipFile(tmp_path / "capture") as archive:
        stored = b"".join(map(archive.read, archive.namelist()))
    assert b"acme" not in stored and b"payroll" not in stored


class Exporter(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(metrics("acme-1"))

    def log_message(self, *_):
        pass


def test_from_a_real_prometheus(kube, tmp_path):
    def has_scraped():
        try:
            return "DCGM" in httpx.get(f"{url}/federate", params={"match[]": '{job="dcgm"}'}, trust_env=False).text
        except httpx.TransportError:
            return False

    kube.create(hami_node("acme-1"))
    address = f"127.0.0.1:{free_port()}"
    url, argv = f"http://{address}", [require("prometheus"), f"--web.listen-address={address}"]
    config = kube.config(tmp_path / "config.toml", extra=f'prometheus_url = "http://ops:hunter2@{address}/"')
    assert "cannot connect to Prometheus" in status(collect(config))[1]

    with HTTPServer(("127.0.0.1", 0), Exporter) as target:
        threading.Thread(target=target.serve_forever, args=(0.01,), daemon=True).start()
        job = f"{{job_name: dcgm, scrape_interval: 1s, static_configs: [targets: ['127.0.0.1:{target.server_port}']]}}"
        (tmp_path / "prometheus.yml").write_text(f"scrape_configs: [{job}]")
        argv += [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]
        with running(argv, tmp_path / "log"):
            wait_until(has_scraped, "Prometheus to scrape")
            snapshot = collect(config)
        target.shutdown()
    assert (status(snapshot), drift(snapshot)) == (("ok", None), SICK)
    assert [device.memory_mib for device in facts(snapshot).devices] == [46068, 46068]
    assert "hunter2" not in repr(snapshot.readings) and "payroll" not in repr(snapshot.readings)
