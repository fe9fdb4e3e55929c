"""A finding for tests that need no fleet."""

from gpudrift.model.findings import Confidence, Finding, Severity


def finding(host="g001", **fields):
    defaults = {
        "id": f"id-{host}",
        "rule": "leaked-allocation",
        "severity": Severity.WARNING,
        "confidence": Confidence.CONFIRMED,
        "source": "hpc",
        "gpus": 4,
        "summary": "4 GPUs are counted as used and no job holds them",
    }
    return Finding(host=host, **defaults | fields)
