"""The real command on the lab: its report, and a capture that replays to the same findings."""

import zipfile

import pytest

from tests.collectors.cloudstack.reading import log_entry
from tests.harness import gpudrift, gpudrift_json
from tests.lab.mariadb import HOST, uuid_of


def summary(report, *keys):
    return [[finding[key] for key in keys] for finding in report["findings"]]


@pytest.mark.parametrize("source", ["cloud", "management"])
def test_a_capture_replays_plain_and_anonymized_and_holds_no_secret(request, cloud, home, tmp_path, source):
    cloud.lose_allocation()
    cloud.leak()
    cloud.update("gpu_device", 4, state="Error")
    holders = {1: "ID 7", 2: "ID 7", 4: "name payroll"}
    messages = {row: f"VM with {holder} not found for GPU device {{}}. CANARY" for row, holder in holders.items()}
    entries = [
        log_entry("2026-01-06 09:05:00", text, row, uuid_of("gpu_device", row)) for row, text in messages.items()
    ]
    (tmp_path / "log").write_text("".join(entries))
    config = tmp_path / "config.toml"
    config.write_text("settle = 0\n" + request.getfixturevalue(source).config(log=str(tmp_path / "log")))

    code, live = gpudrift_json("report", "--config", config)
    assert (code, live["complete"], summary(live, "rule", "gpus", "confidence")) == (
        1,
        True,
        [
            ["missing-allocation", 2, "confirmed"],
            ["leaked-allocation", 1, "confirmed"],
            ["withheld-device", 1, "confirmed"],
        ],
    )
    kept = {}
    for name, options, keys in (("plain", (), ("id", "summary")), ("anonymous", ("--anonymize",), ("rule", "devices"))):
        gpudrift("capture", tmp_path / name, "--config", config, *options)
        assert summary(gpudrift_json("report", "--from", tmp_path / name)[1], *keys) == summary(live, *keys)
        with zipfile.ZipFile(tmp_path / name) as archive:
            kept[name] = "".join(archive.read(member).decode() for member in archive.namelist())
    assert HOST in kept["plain"]
    assert [
        name for name in (HOST, "trainer", "payroll", "192.0.2", "127.0.0.1", "reader") if name in kept["anonymous"]
    ] == []
    state = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file()).decode(errors="replace")
    assert "CANARY" not in str(live) + kept["plain"] + state
