"""The glyph and tone of each state, so that colour is never the only signal."""

from gpudrift.model.findings import Severity
from gpudrift.model.gpus import GpuState, ViewState
from gpudrift.tui.spans import Span, Tone

SEVERITIES = {
    Severity.CRITICAL: Span("✖", Tone.CRITICAL),
    Severity.WARNING: Span("▲", Tone.WARNING),
    Severity.INFO: Span("●", Tone.INFO),
}
GPU_STATES = {
    GpuState.FREE: Span("□", Tone.GOOD),
    GpuState.HELD: Span("■", Tone.HELD),
    GpuState.DRIFTED: Span("✖", Tone.CRITICAL),
    GpuState.FENCED: Span("▬", Tone.FENCED),
    GpuState.UNKNOWN: Span("?", Tone.WARNING),
}
HOST_DRIFT = Span("!", Tone.CRITICAL)  # that names no card
SOURCE_STATES = {
    "failed": Span("✖", Tone.CRITICAL),
    "partial": Span("▲", Tone.WARNING),
    "stale": Span("?", Tone.WARNING),
    "reading": Span("○", Tone.DIM),
    "ok": Span("✓", Tone.GOOD),
}
VIEW_TONES = {ViewState.FAULTY: Tone.CRITICAL, ViewState.FENCED: Tone.FENCED, ViewState.UNKNOWN: Tone.WARNING}


def labelled(mark: Span, label: str) -> Span:
    return Span(f"{mark.text} {label}", mark.tone)


def age(seconds: float) -> str:
    """Coarse on purpose: a figure that ticked every second would never let the link fall silent."""
    for unit, size, least in (("d", 86400, 2), ("h", 3600, 2), ("m", 60, 1)):
        if seconds >= least * size:
            return f"{int(seconds // size)}{unit}"
    return "<1m"
