import dataclasses
import time

from gpudrift.engine.analysis import analyse
from gpudrift.repairs import trail
from gpudrift.repairs.aftermath import with_aftermath
from gpudrift.repairs.plan import Attempt, Change, Order, Outcome, Plan
from tests.collectors.slurm.written import NO_JOBS, node, saved


def test_drift_is_back_only_once_it_is_a_finding_again(home):
    leaking = analyse([saved(node("g1", "gpu:2"), NO_JOBS)])
    changes = (Change("GPU counter of g1", {"leaked": 2}, {"leaked": 0}),)
    order = Order(finding=leaking.findings[0].id)
    plan = Plan(action="slurm-reconfigure", source="hpc", hosts=("g1",), changes=changes, order=order)
    trail.append(home, Attempt(id="a1", plan=plan, outcome=Outcome.VERIFIED, at=time.time()))

    flagged = with_aftermath(leaking, home)
    assert flagged.findings[0].reverts == "a1" and "has been undone" in flagged.warnings[0]
    assert not with_aftermath(dataclasses.replace(leaking, findings=()), home).warnings
