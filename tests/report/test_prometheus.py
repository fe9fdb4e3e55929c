"""The metrics and the shipped alert rules, on Prometheus's own promtool."""

import json
import subprocess

import pytest

from gpudrift.report import prometheus
from tests.harness import ROOT
from tests.lab.servers import require
from tests.report.sample import sample

RULES = ROOT / "deploy/prometheus/alerts.yml"


def promtool(*arguments, stdin=""):
    result = subprocess.run([require("promtool"), *arguments], input=stdin, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr


def samples(text):
    return [line.rpartition(" ")[::2] for line in text.splitlines() if not line.startswith("#")]


@pytest.mark.parametrize("text", ["plain", 'a"} 1\nup{b="\\', "训练\udcff"])
def test_promtool_accepts_the_metrics_whatever_the_labels(text):
    metrics, plain = (prometheus.report(it, it.findings[:-1]) for it in (sample(text), sample()))
    promtool("check", "metrics", stdin=metrics)
    assert len(dict(samples(metrics))) == len(samples(plain))


def test_the_alerts_fire_on_the_real_metrics_in_their_time(tmp_path, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 0)
    snapshot = sample("cloud")
    series = samples(prometheus.report(snapshot, snapshot.findings[:-1]))
    firing = {"GpuDriftCritical": 1}
    expected = {"1m": firing}
    expected["17m"] = firing = firing | {"GpuDriftSourceDown": 1}
    expected["32m"] = firing = firing | {"GpuDriftWarning": 2, "GpuDriftReportStale": 1}
    expected["125m"] = firing | {"GpuDriftSourcePartial": 1}
    checks = [
        {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": time,
            "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": number} for name, number in alerts.items()],
        }
        for time, alerts in expected.items()
    ]
    inputs = [{"series": name, "values": f"{value}+0x130"} for name, value in series]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    promtool("check", "rules", RULES)
    promtool("test", "rules", tmp_path / "test.yml")
