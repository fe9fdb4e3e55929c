"""A mixed fleet with hardware facts, replayed at 100,000 GPUs against the same at 10,000."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import GPUDRIFT, MEMORY, RUNS, WALL, Row, Sample, command, race
from gpudrift import demo
from gpudrift.model.text import timestamp

_SMALL, _LARGE = 10_000, 100_000
_MOST_RATIO, _MOST_MB = 12, 1000


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        env = {"HOME": scratch, "GPUDRIFT_STATE_DIR": scratch, "LANG": "C.UTF-8"}
        folders = [_written(gpus, Path(scratch, str(gpus))) for gpus in (_LARGE, _SMALL)]

        def report(path: Path) -> Callable[[], Sample]:
            return command([GPUDRIFT, "report", "--from", str(path), "--as-of", timestamp(demo.NOW)], env, exits=(1,))

        def captured(folder: Path) -> Path:
            subprocess.run([GPUDRIFT, "capture", f"{folder}.zip", "--from", folder], env=env, check=True, capture_output=True)
            return Path(f"{folder}.zip")

        for what, (large, small) in (("saved files", folders), ("a capture", map(captured, folders))):
            work = f"Replay of {what}, {_LARGE:,} GPUs"
            result = race(work, report(large), f"the same at {_SMALL:,}", report(small), min(RUNS, 3))
            yield result.row(WALL, most_ratio=_MOST_RATIO)
            yield result.row(MEMORY, most_ratio=_MOST_RATIO)
            yield result.row(MEMORY, most=_MOST_MB)


def _written(gpus: int, folder: Path) -> Path:
    for name, text in demo.generate(gpus, incidents=demo.INCIDENTS).files():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
