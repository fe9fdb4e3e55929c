import pytest
from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet
from hypothesis import given, settings
from hypothesis import strategies as st

from gpudrift.report.hosts import fold_hosts


@pytest.mark.parametrize(
    ("hosts", "folded"),
    [
        ("", ""),
        ("g007 g001 g003 g002 g002 login", "g[001-003,007],login"),
        ("n9 n10 n11", "n[9-11]"),
        ("n08 n09 n10 n9", "n[9,08-10]"),
        ("r1n01.dc2.org r1n02.dc2.org r2n01.dc2.org", "r1n[01-02].dc2.org,r2n01.dc2.org"),
        ("a[1] a[2]", "a[1],a[2]"),
    ],
)
def test_folds(hosts, folded):
    assert fold_hosts(hosts.split()) == folded


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.sets(st.from_regex(r"(g|r[12]n)[0-2]{0,3}(-ib|\.dc1\.org)?", fullmatch=True), min_size=1))
def test_clustershell_unfolds_it_to_the_same_hosts(hosts):
    assert set(NodeSet(fold_hosts(hosts), resolver=RESOLVER_NOGROUP)) == hosts


def test_a_width_keeps_what_fits_and_counts_the_rest():
    assert fold_hosts([f"g{number}" for number in range(0, 900, 2)], 20) == "g[0,2,4,6,8,10] +444"
    assert fold_hosts(["a-very-long-name"], 4) == "a-very-long-name"
