"""The commands behind an answer. The openstack client's for Placement need the osc-placement plugin."""

import re
import shlex

from gpudrift.model.reading import Problem

_COMMANDS = {
    "providers": "resource provider list",
    "summaries": "--os-placement-api-version 1.29 allocation candidate list --resource MEMORY_MB=1",
    "inventories": "resource provider inventory list",
    "traits": "resource provider trait list",
    "allocations": "resource provider show --allocations",
    "consumer": "resource provider allocation show",
    "servers": "server list --all-projects --long",
    "server": "server show",
    "migrations": "server migration list",
    "services": "compute service list --long --service nova-compute",
    "hypervisors": "hypervisor list",
}
_CLIENT_OPTION = re.compile(r"\s--([\w-]+)(?![\w-]|[ =]-1\b)")  # --limit -1 is no limit
_PARAMETER = re.compile(r"[?&]([\w-]+)=")
_HARMLESS = re.compile(
    r"all|all[-_](?:projects|tenants)|long|format|noindent|column|(?:os|sort)[-_].*|.*name-lookup.*|debug|insecure"
    r"|service|binary|marker|with_servers"
)


def command(topic: str, *arguments: str | None) -> str:
    return " ".join(("openstack", _COMMANDS[topic], *(shlex.quote(each) for each in arguments if each)))


def narrowing(topic: str, typed: str) -> Problem | None:
    """What a transcript's command shows that its list leaves out. An option that is not known is taken to filter."""
    asked = typed.partition("|")[0]
    names = (_CLIENT_OPTION if re.search(r"\slist\b", asked) else _PARAMETER).findall(asked)
    if topic == "servers" and re.search("server list|/servers", asked) and not any(n.startswith("all") for n in names):
        return Problem("the servers of only one project were listed", "List them with --all-projects.")
    if not all(map(_HARMLESS.fullmatch, names)):
        return Problem(f"the list of {topic} was filtered", "List them again with no filter.")
    return None
