"""What the command in a transcript says about its output: which kinds it lists, and whether all of each."""

import shlex

from gpudrift.collectors.kubernetes.objects.base import Object
from gpudrift.collectors.kubernetes.objects.kinds import KINDS

_SHORT_NAMES = {"no": "nodes", "po": "pods", "svc": "services", "deploy": "deployments", "rs": "replicasets"}
_SELECTORS = ("-l", "--selector", "--field-selector")
_TAKE_A_VALUE = (
    *(*_SELECTORS, "-n", "--namespace", "-o", "--output", "--context", "--kubeconfig", "--cluster", "--user"),
    *("--as", "-s", "--server", "--token", "--sort-by", "--chunk-size", "--request-timeout"),
)


def kinds_asked(typed: str) -> dict[type[Object], bool]:
    """Each kind that `kubectl get` or `describe` asked for, and whether it asked for every object of it."""
    try:
        words = shlex.split(typed.partition("|")[0].partition(">")[0])
    except ValueError:
        return {}
    verb = next((position for position, word in enumerate(words) if word in ("get", "describe")), None)
    if not verb:
        return {}
    operands = [
        word
        for before, word in zip(words[verb:], words[verb + 1 :], strict=False)
        if not word.startswith("-") and before not in _TAKE_A_VALUE
    ]
    selects = "|" in typed or len(operands) > 1 or "/" in "".join(operands)
    selects = selects or any(word.startswith(_SELECTORS) for word in words)
    everywhere = any(word in ("-A", "--all-namespaces", "--all-namespaces=true") for word in words)
    spellings = [word.partition("/")[0] for word in operands if "/" in word] or "".join(operands[:1]).split(",")
    names = {_SHORT_NAMES.get(name, name) for name in (spelling.lower().partition(".")[0] for spelling in spellings)}
    return {
        kind: not selects and (everywhere or not kind.namespaced)
        for kind in KINDS
        if names & {kind.plural, kind.__name__.lower()}
    }
