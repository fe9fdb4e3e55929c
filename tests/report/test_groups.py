from gpudrift.model.findings import Cause, Severity
from gpudrift.report.groups import group_findings
from tests.report.findings import finding


def test_one_cause_is_one_group_and_the_worst_comes_first():
    bug = Cause("gres-leak", "The GRES leak", "Upgrade.")
    groups = group_findings(
        [
            finding("quiet", severity=Severity.CRITICAL, silenced="known"),
            finding("other"),
            *(finding(f"g{number}", cause=bug) for number in range(400)),
            finding("bad", rule="double-booked", severity=Severity.CRITICAL, gpus=1),
        ]
    )
    assert [(group.hosts[0], group.extent) for group in groups] == [
        ("bad", "1 GPU on 1 host"),
        ("g0", "1,600 GPUs on 400 hosts"),
        ("other", "4 GPUs on 1 host"),
        ("quiet", "4 GPUs on 1 host"),
    ]
