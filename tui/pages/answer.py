"""The answer of `gpudrift why`."""

from gpudrift.model import answers
from gpudrift.model.answers import Answer, DeviceAnswer, Match, Safety
from gpudrift.tui.page import BLANK, Block, Grid, Page, fields, say, section
from gpudrift.tui.pages.gpu import finding_line, gpu_blocks, identity
from gpudrift.tui.rows.inventory import view_cell
from gpudrift.tui.spans import Span, Tone

_VERDICTS = {
    answers.Tone.CLEAR: Span("✓", Tone.GOOD),
    answers.Tone.DRIFT: Span("✖", Tone.CRITICAL),
    answers.Tone.UNKNOWN: Span("?", Tone.WARNING),
}
_SAFETY = {Safety.YES: Tone.GOOD, Safety.NO: Tone.STRONG, Safety.CANNOT_TELL: Tone.WARNING}


def answer_page(answer: Answer, command: str) -> Page:
    blocks: list[Block] = []
    for match in answer.matches:
        blocks += [BLANK, *([say(match.title, Tone.ACCENT)] if answer.matches[1:] else []), *_match(match)]
    if answer.more:
        blocks += [BLANK, say(f"And {answer.more:,} more. Put a host before an address: HOST/ADDRESS.", Tone.DIM)]
    if answer.matches[1:]:
        title = [Span(answer.subject, Tone.STRONG), Span(f"  {len(answer.matches) + answer.more:,} matches", Tone.DIM)]
        return Page(title, blocks[1:], [command])
    (match,) = answer.matches
    findings = tuple(finding.id for finding in match.findings[:1])
    return Page([Span(match.title, Tone.STRONG)], blocks[1:], [command], findings, _host(match))


def _match(match: Match) -> list[Block]:
    mark = _VERDICTS[match.tone]
    blocks: list[Block] = [say(match.verdict, Tone.STRONG, mark)]
    if match.details:
        blocks += [BLANK, fields(*((detail.label, detail.text) for detail in match.details))]
    if match.kind == "host" and match.devices:
        blocks += [BLANK, _cards(match)]
    else:
        for each in match.devices:
            blocks += [BLANK, say(f"{each.device.host} {each.device.key}", Tone.STRONG), *gpu_blocks(each.device)]
    blocks += section("Drift", [finding_line(finding) for finding in match.findings])
    if match.kind == "device" and match.devices:
        blocks += section("Device", [identity(match.devices[0].device)])
    return blocks


def _cards(match: Match) -> Grid:
    """Whether each is safe to hand out, with what every source says beside it."""
    sources = list(dict.fromkeys(view.source for each in match.devices for view in each.device.views))
    header = ["DEVICE", "SAFE?", *(source.upper() for source in sources), "BECAUSE"]
    return Grid([_card(each, sources) for each in match.devices], header)


def _card(answer: DeviceAnswer, sources: list[str]) -> list[Span]:
    gpu = answer.device
    views = {view.source: view_cell(view) for view in sorted(gpu.views, key=lambda view: view.disagrees)}
    quarrel = [f"{view.source}: {', '.join(view.owners)}" for view in gpu.views if view.disagrees and view.owners]
    because = "" if answer.safe is Safety.YES else "; ".join([answer.because, *quarrel])
    return [
        Span(f"└ {gpu.key}" if gpu.parent else gpu.key),
        Span(answer.safe, _SAFETY[answer.safe]),
        *(views.get(source, Span("")) for source in sources),
        Span(because, Tone.PLAIN if gpu.findings else Tone.DIM),
    ]


def _host(match: Match) -> str | None:
    hosts = {each.device.host for each in match.devices} or {each.host for each in match.findings if each.host}
    return hosts.pop() if len(hosts) == 1 and (match.devices or match.kind in ("host", "finding")) else None
