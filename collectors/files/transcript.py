"""Cuts a saved terminal into each command's output."""

import re
from collections.abc import Iterator

_PROMPT = re.compile(
    r"""^(?:\([\w.-]+\)\ )?              # an active virtual environment
    (?: \[[\w.-]+@[^\]\n]+\][$\#]        # [root@head ~]#
      | [\w.-]+@[\w.-]+(?:[: ][^\s$\#%>]*\ ?)?[$\#%>]  # ops@head:~$
      | -?(?:ba|z)?sh-[\d.]+[$\#]        # bash-5.1$
      | [\w.-]+:[~/][^\s$\#]*\ ?[$\#]    # head:~ #
      | PS\ [^>\n]+>
      | \$
      | \#(?=\ (?:sudo|scontrol|sinfo|squeue|slurmd|kubectl|nvidia-smi|xpu[-_]smi|amd-smi|lspci|virsh|mdevctl)\b)
    )(?:\ +(.*))?$""",
    re.MULTILINE | re.VERBOSE,
)
_SCRIPT_FRAME = re.compile(r"^Script (?:started|done) on .*\n?", re.MULTILINE)


def pieces(text: str) -> Iterator[tuple[str, str]]:
    """Each output that is not blank, with the command that was typed before it."""
    if text.startswith("Script started"):
        text = _SCRIPT_FRAME.sub("", text)
    typed, start = "", 0
    # A document's own lines may look like prompts; a search for the marks is also far quicker than the pattern.
    if any(mark in text for mark in ("$ ", "# ", "% ", "PS ", "> ")):
        for prompt in _PROMPT.finditer(text):
            if (output := text[start : prompt.start()]).strip():
                yield typed, output
            typed, start = prompt[1] or "", prompt.end() + 1
    if (output := text[start:]).strip():
        yield typed, output
