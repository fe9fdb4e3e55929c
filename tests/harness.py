"""Runs gpudrift as a user would."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMMAND = [sys.executable, "-m", "gpudrift"]


def clean_environment(home):
    return {
        "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "HOME": str(home),
        "GPUDRIFT_STATE_DIR": f"{home}/state",
        "LANG": "C.UTF-8",
        "TZ": "UTC",
    }


def gpudrift(*arguments, env=None, timeout=120):
    """The real command in a child process. Pass --config, --from or --demo, or it detects this machine's tools."""
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert "Traceback" not in result.stderr and "internal error" not in result.stderr, result.stderr
    return result


def gpudrift_json(*arguments, **options):
    """The exit code and the parsed output of a command run with `--format json`."""
    result = gpudrift(*arguments, "--format", "json", **options)
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)
