"""What the command in a transcript says about its output: which kinds it lists, and whether all of each."""

import re
import shlex
from itertools import pairwise

from msgspec import Struct

from gpudrift.collectors.kubernetes.objects.base import Object
from gpudrift.collectors.kubernetes.objects.kinds import KINDS

_SHORT_NAMES = {"no": "nodes", "po": "pods", "svc": "services", "deploy": "deployments", "rs": "replicasets"}
_SELECTORS = ("-l", "--selector", "--field-selector", "-f", "--filename", "-k", "--kustomize")
_TAKE_A_VALUE = (
    *(*_SELECTORS, "-n", "--namespace", "-o", "-Ao", "--output", "--context", "--kubeconfig", "--cluster", "--user"),
    *("--as", "-s", "--server", "--token", "--sort-by", "--chunk-size", "--request-timeout"),
)
_EVERYWHERE = re.compile(r"-A(?:o.*)?|(?:-A|--all-namespaces)(?:=true)?")
_KEEPS_ALL = re.compile(r"2>&1|\|\s*tee\b[^|;&]*$")
_OTHER_SHELL = re.compile(r"[|;&<>]")
_WHOLE_PATH = re.compile(r"/(?:api|apis/[^/]+)/[^/]+/\w+/?")


class Asked(Struct, frozen=True):
    """The default is for output with no command above it, which counts as whole."""

    kinds: tuple[type[Object], ...] = ()  # if the output has no object of one of these, there was none
    selects: bool = False
    everywhere: bool = True

    def is_whole(self, kind: type[Object]) -> bool:
        return not self.selects and (self.everywhere or not kind.namespaced)


def asked_by(typed: str) -> Asked:
    # What a filter, a further command or a hidden error did to the output is not known.
    command, *further = _OTHER_SHELL.split(_KEEPS_ALL.sub("", typed))
    try:
        words = shlex.split(command, comments=True)
    except ValueError:
        return Asked(selects=" get " in command)
    verb = next((position for position, word in enumerate(words) if word in ("get", "describe")), None)
    if not verb:
        return Asked()
    words = [part for word in words[verb:] for part in (word.split("=", 1) if word.startswith("--raw=") else [word])]
    operands = [word for before, word in pairwise(words) if not word.startswith("-") and before not in _TAKE_A_VALUE]
    if "--raw" in words:
        return Asked(selects=bool(further) or not _WHOLE_PATH.fullmatch("".join(operands)))
    by_name = [word.partition("/")[0] for word in operands if "/" in word]
    selects = bool(further or by_name or operands[1:]) or any(word.startswith(_SELECTORS) for word in words)
    spellings = by_name or "".join(operands[:1]).split(",")
    named = tuple(kind for kind in KINDS if any(_names(spelling.lower(), kind) for spelling in spellings))
    return Asked(named, selects, any(map(_EVERYWHERE.fullmatch, words)))


def _names(spelling: str, kind: type[Object]) -> bool:
    """Other groups reuse the names: `pods.metrics.k8s.io`."""
    name, _, group = spelling.partition(".")
    groups = ("", kind.group, *(f"{version}.{kind.group}" for version in kind.versions))
    return _SHORT_NAMES.get(name, name) in (kind.plural, kind.__name__.lower()) and group in groups
