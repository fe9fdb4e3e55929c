import pytest

from gpudrift.collectors.transports.deadline import Deadline
from gpudrift.collectors.transports.ssh_hosts import HostSet
from gpudrift.model.errors import InputError, SourceError


@pytest.fixture
def groups(tmp_path):
    """A group source whose groups are files."""
    (tmp_path / "groups.conf").write_text(f"[Main]\ndefault: site\n[site]\nmap: sh {tmp_path}/$GROUP\n")
    for name, script in {"rack": "echo 'g[1-3]'", "vast": "echo 'g[1-9999999999]'", "slow": "sleep 600"}.items():
        (tmp_path / name).write_text(script)
    (tmp_path / "odd").write_text("echo 'a;b'")
    return str(tmp_path / "groups.conf")


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("gpu[008-010]!gpu009", ["gpu008", "gpu010"]),
        ("r[1-2]n[1,3]", ["r1n1", "r1n3", "r2n1", "r2n3"]),
        ("b.example.org, a,a", ["a", "b.example.org"]),
        ("10.0.0.[1-5/4]", ["10.0.0.1", "10.0.0.5"]),
    ],
)
def test_node_sets(text, hosts):
    assert HostSet(text).expand(Deadline(60)) == hosts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g[1-9999999999]", "more than 200,000"),
        ("r[1-1000]n[1-1000]", "more than 200,000"),
        ("a[1-150000],b[1-150000]", "more than 200,000"),
        (f"g[1-{'9' * 5000}]", "more than 200,000"),
        ("g[1-9_999_999_999]", "bad node set"),
        ("g[1-3", "bad node set"),
        ("g[3-1]", "bad node set"),
        ("a,,b", "bad node set"),
        ("", "names no host"),
        ("a!a", "names no host"),
        ("-oProxyCommand=x", "not a valid host name"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_node_set_is_refused_before_any_read(text, message):
    with pytest.raises(InputError, match=message):
        HostSet(text)


def test_a_group_is_looked_up_at_each_read(groups, tmp_path):
    hosts = HostSet("@rack!g2", groups)
    assert hosts.expand(Deadline(60)) == ["g1", "g3"]
    (tmp_path / "rack").write_text("echo g7")
    assert hosts.expand(Deadline(60)) == ["g7"]


@pytest.mark.parametrize(
    ("text", "seconds", "cause"),
    [
        ("@vast", 60, "more than 200,000"),
        ("@odd", 60, "not a valid host name"),
        ("@absent", 60, "bad node set"),
        ("@elsewhere:rack", 60, "no usable group source"),
        ("@slow", 0.5, "group source gave no answer"),
    ],
)
def test_a_group_that_cannot_be_used_fails_the_source(groups, text, seconds, cause):
    with pytest.raises(SourceError, match=cause):
        HostSet(text, groups).expand(Deadline(seconds))
