"""A mixed fleet with hardware facts, replayed at 100,000 GPUs against the same at 10,000.

Each fleet is the demo's mix of hosts with its incidents, saved as raw tool output: about one file for each GPU. The
whole `gpudrift report --from FOLDER` is measured, and must find exactly those incidents. The two sizes alternate, at
most twice and with no warm-up, since the files were just written.
"""

import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import GPUDRIFT, MEMORY, RUNS, WALL, Race, Row, Sample, command
from gpudrift import demo
from gpudrift.model.text import timestamp

_SMALL, _LARGE = 10_000, 100_000
_MOST_RATIO, _MOST_MB = 12, 1000


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        large, small = (_replay(gpus, Path(scratch, str(gpus))) for gpus in (_LARGE, _SMALL))
        ours, peer = zip(*((large(), small()) for _ in range(min(RUNS, 2))), strict=True)
    result = Race(f"Replay of a mixed fleet, {_LARGE:,} GPUs", f"the same at {_SMALL:,}", ours, peer)
    yield result.row(WALL, most_ratio=_MOST_RATIO)
    yield result.row(MEMORY, most_ratio=_MOST_RATIO)
    yield result.row(MEMORY, most=_MOST_MB)


def _replay(gpus: int, folder: Path) -> Callable[[], Sample]:
    fleet, output = demo.generate(gpus, incidents=demo.INCIDENTS), folder / "report.json"
    faults = sorted(fleet.faults)
    source = ["--from", str(fleet.save(folder / "saved")), "--as-of", timestamp(demo.NOW)]
    env = {"HOME": str(folder), "GPUDRIFT_STATE_DIR": str(folder), "LANG": "C.UTF-8"}
    run = command([GPUDRIFT, "report", *source, "--format", "json", "--output", str(output)], env, exits=(1,))

    def measure() -> Sample:
        sample, report = run(), json.loads(output.read_text())
        found = sorted((it["rule"], it["host"], it["gpus"]) for it in report["findings"])
        if found != faults or not report["complete"]:
            raise RuntimeError(f"the replay of {gpus:,} GPUs did not find exactly the fleet's incidents")
        return sample

    return measure
