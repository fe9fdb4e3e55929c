"""The management log, which names the rows that a running VM lost."""

import os
import textwrap

import pytest
from msgspec.structs import replace

from gpudrift.collectors.cloudstack.live import reader
from tests.collectors.cloudstack.reading import alarms, causes, findings_of, live_facts, log_entry, read, saved_reading
from tests.lab.mariadb import ADDRESSES, uuid_of

NOISE = "2026-01-06 09:02:00,001 DEBUG [c.c.a.ApiServlet] (qtp-1:[ctx-1]) (logid:1) ===START=== password=CANARY\n"


def freed(row, time="2026-01-06 09:02:10", vm=7):
    message = f"VM with ID {vm} not found for GPU device {{}}. Allocated to a removed VM. Setting state to Free."
    return log_entry(time, message, row, uuid_of("gpu_device", row))


@pytest.fixture
def log(tmp_path):
    def write(*entries):
        (tmp_path / "server.log").write_text(NOISE + NOISE.join(entries) + NOISE)
        return str(tmp_path / "server.log")

    return write


@pytest.mark.parametrize("source", ["cloud", "management"])
def test_the_log_names_the_rows_of_the_latest_reset(request, cloud, log, source):
    cloud.lose_allocation()
    path = log(freed(3, "2026-01-06 08:00:00"), freed(1), freed(2), freed(4, vm="null"))
    reading = read(request.getfixturevalue(source).settings(log=path))
    [finding] = findings_of(reading)
    assert (finding.rule, finding.devices) == ("missing-allocation", ADDRESSES[:2])
    assert "CANARY" not in repr(reading)


def test_a_mailed_log_proves_the_reset_without_the_offering(cloud):
    cloud.lose_allocation()
    mail = "\n".join(textwrap.fill(freed(row), 72, break_long_words=False, break_on_hyphens=False) for row in (1, 2))
    live = read(cloud.settings())
    tables = [reply for reply in live.replies if reply.topic != "service_offering"]
    reading = replace(live, replies=(*tables, *saved_reading(textwrap.indent(mail, "> ")).replies))
    assert alarms(reading) == [("missing-allocation", 2)]


def test_a_reset_that_has_been_put_right_is_no_finding(cloud, log):
    assert alarms(read(cloud.settings(log=log(freed(3), freed(4))))) == []


def test_a_reset_from_before_the_vms_present_run_names_no_row(cloud, log):
    cloud.lose_allocation()
    [finding] = findings_of(read(cloud.settings(log=log(*(freed(row, "2026-01-03 12:00:00") for row in (3, 4))))))
    assert (finding.gpus, finding.devices) == (2, ())


def test_the_log_says_who_disabled_a_row_and_which_domain_is_foreign(cloud, log):
    cloud.update("gpu_device", 3, managed_state="Unmanaged")
    cloud.update("gpu_device", 4, state="Error")
    messages = {3: "Disabling GPU device {} on host", 4: "VM with name old template not found for GPU device {}."}
    entries = (
        log_entry("2026-01-06 09:03:00", text, row, uuid_of("gpu_device", row)) for row, text in messages.items()
    )
    [finding] = findings_of(read(cloud.settings(log=log(*entries))))
    assert (finding.severity, finding.gpus) == ("warning", 2)
    assert "domain old template" in finding.summary


def test_only_the_end_of_a_long_log_is_read(cloud, log, monkeypatch):
    cloud.lose_allocation()
    monkeypatch.setattr(reader, "LOG_TAIL_BYTES", 600)
    facts = live_facts(cloud.settings(log=log(freed(1), NOISE * 9, freed(2))))
    assert [claim.offer for claim in facts.claims] == ["2"]


def test_a_log_that_cannot_be_read_leaves_the_source_partial(cloud, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name in ("absent", "pipe"):
        facts = live_facts(cloud.settings(log=str(tmp_path / name)))
        assert (len(facts.offers), [name in cause for cause in causes(facts)]) == (4, [True])
