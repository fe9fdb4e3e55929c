from contextlib import contextmanager

from gpudrift.engine.selection import Selection
from gpudrift.engine.session import Session
from tests.repairs.guarded import plan_for


@contextmanager
def planned(config, order):
    """The order's plan, and a function that applies it with the right confirmation."""
    with Session(Selection(config=str(config), settle=0)) as session:
        snapshot, executor = session.collect(), session.executor()
        plan = plan_for(executor, snapshot, order)
        yield plan, lambda: executor.apply(snapshot, plan, plan.target)


def attempt(config, order):
    with planned(config, order) as (_, apply):
        return apply()


def refusals(attempt):
    assert attempt.outcome == "refused", attempt
    return [guard.name for guard in attempt.plan.refusals]
