import os
import shlex
import subprocess

import pytest

from gpudrift.cli.root import root
from tests.harness import COMMAND, gpudrift


def test_bash_completes_commands_options_and_values(home):
    (program := home / "gpudrift").write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    program.chmod(0o755)
    script = """
        eval "$(gpudrift doctor --completion bash)"
        try() {
            COMP_WORDS=(gpudrift "$@") COMP_CWORD=$# COMPREPLY=()
            _gpudrift_completion gpudrift
            echo "${COMPREPLY[*]}"
        }
        try rep; try report --min; try report --format p; try silence --rule gh
    """
    env = os.environ | {"PATH": f"{home}:{os.environ['PATH']}"}
    shown = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True, timeout=120)
    assert shown.stdout.splitlines() == ["report repair", "--min-age", "prometheus", "ghost-device"], shown.stderr


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_their_script(shell):
    assert f"_GPUDRIFT_COMPLETE={shell}_complete" in gpudrift("doctor", "--completion", shell).stdout


@pytest.mark.parametrize("name", ["report", "inventory", "history", "silence", "capture", "diff", "doctor"])
def test_the_help_has_examples_whose_options_exist(name):
    lines = [line.strip() for line in root.get_command(None, name).epilog.splitlines()]
    examples = [shlex.split(line.split("  ")[0]) for line in lines if line.startswith("gpudrift ")]
    assert examples
    for _, command, *words in examples:
        known = {option for parameter in root.get_command(None, command).params for option in parameter.opts}
        assert {word for word in words if word.startswith("-")} <= known
