import pytest

from gpudrift.inventory.names import HostNames, match_hosts


def machines(*hosts, **configured):
    """Hosts are written `source:name`, with aliases after an equals sign."""
    known = {tuple(host.partition("=")[0].split(":")): host.split("=")[1:] for host in hosts}
    return list(match_hosts(known, HostNames(**configured)).values())


@pytest.mark.parametrize("other", ["n1", "N1", "n1.example.org", "n1.example.org.", "node-7=n1"])
def test_spellings_of_one_machine(other):
    assert len(set(machines("a:n1", f"b:{other}"))) == 1


def test_a_short_name_that_fits_two_machines_joins_neither():
    assert machines("a:n1", "b:n1.east", "c:n1.west") == ["n1", "n1.east", "n1.west"]


def test_two_hosts_of_one_source_stay_apart():
    assert machines("a:n1", "a:n1.east") == ["n1", "n1.east"]


def test_an_address_is_not_shortened():
    assert machines("a:10.0.0.1", "b:10") == ["10.0.0.1", "10"]


def test_an_alias_that_several_nodes_share_names_none():
    assert machines("a:n1=box", "a:n2=box", "b:box") == ["n1", "n2", "box"]


def test_configured_aliases():
    assert machines("a:g1", "b:worker-7", aliases={"g1": ["Worker-7"]}) == ["g1", "g1"]


def test_domains_keep_two_clusters_apart():
    joined = machines("a:n1", "b:n1", "ssh:n1.west", domains={"a": "east", "b": "west"})
    assert joined == ["n1.east", "n1.west", "n1.west"]
