"""The inventory for a terminal."""

from collections import Counter
from itertools import groupby

from gpudrift.inventory.snapshot import Snapshot
from gpudrift.model.gpus import Gpu, GpuState, View
from gpudrift.model.hardware import DeviceKind, Health
from gpudrift.model.text import count, listing
from gpudrift.report import text
from gpudrift.report.page import BAD, FAINT, STRONG, WARN, Page, Span

_STATES = {GpuState.DRIFTED: BAD, GpuState.FENCED: WARN, GpuState.UNKNOWN: FAINT}


def inventory(page: Page, snapshot: Snapshot) -> None:
    """A block per host, a row per device, and in it a line per source."""
    text.title(page, "Inventory", snapshot)
    states: Counter[GpuState] = Counter()
    hosts = partitions = 0
    for host, found in groupby(snapshot.gpus(), lambda gpu: gpu.host):
        gpus = list(found)
        cards = [gpu for gpu in gpus if gpu.kind is DeviceKind.CARD]
        models = Counter(card.model or "GPU" for card in cards)
        page.heading([(host, STRONG), "  ", ", ".join(f"{number} x {model}" for model, number in models.items())])
        page.table(row for gpu in gpus for row in _rows(gpu))
        states.update(card.state for card in cards)
        hosts, partitions = hosts + 1, partitions + len(gpus) - len(cards)
    text.sources(page, snapshot)
    page.gap()
    tally = ", ".join(f"{states[state]:,} {state}" for state in GpuState if states[state])
    split = f" {count(partitions, 'partition')}." if partitions else ""
    legend = " A ! marks a source that disagrees." if states[GpuState.DRIFTED] else ""
    page.wrap([], f"{count(states.total(), 'card')} on {count(hosts, 'host')}{tally and ': '}{tally}.{split}{legend}")


def view_text(view: View) -> str:
    """`HAMi held: pod ml/web-0 (20480 of 46068 MiB)`."""
    owners = f": {listing(view.owners, 3)}" if view.owners else ""
    detail = f" ({view.detail})" if view.detail else ""
    return f"{view.ledger + ' ' if view.ledger else ''}{view.state}{owners}{detail}"


def _rows(gpu: Gpu) -> list[tuple[Span, Span, Span, Span]]:
    says: list[tuple[Span, Span]] = [
        (("!", BAD) if view.disagrees else " ", (_named(view), BAD if view.disagrees else "")) for view in gpu.views
    ]
    if gpu.kind is not DeviceKind.CARD:
        says.insert(0, (" ", (" ".join(filter(None, (gpu.kind, gpu.profile, gpu.uuid))), FAINT)))
    elif gpu.uuid and not gpu.address:
        says.insert(0, (" ", (gpu.uuid, FAINT)))
    if gpu.health in (Health.UNHEALTHY, Health.LOST) and not gpu.views:
        says.append((" ", (gpu.health, BAD)))
    name = gpu.key if gpu.address or not gpu.uuid else gpu.uuid[:12]
    first, *rest = says or [(" ", "")]
    state = (gpu.state, _STATES.get(gpu.state, ""))
    return [(f" {name}" if gpu.parent else name, state, *first), *(("", "", *more) for more in rest)]


def _named(view: View) -> str:
    return view_text(view) if view.ledger else f"{view.source} {view_text(view)}"
