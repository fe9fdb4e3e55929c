"""The real command, on the lab's hosts."""

import pytest

from tests.harness import gpudrift, gpudrift_json
from tests.lab.ssh_fleet import add_gpu_host, ssh_table


@pytest.fixture
def config(tmp_path):
    def write(table):
        (tmp_path / "config.toml").write_text(f"settle = 0\n{table}")
        return tmp_path / "config.toml"

    return write


def test_a_lost_card_is_confirmed_and_unreachable_hosts_are_folded(ssh_lab, config):
    hosts = [add_gpu_host(ssh_lab, f"c{number}", cards=2) for number in (1, 2)]
    hosts[1].lose_card(hosts[1].cards[1], driver_gives_up=True)
    path = config(ssh_table(ssh_lab))
    status, report = gpudrift_json("report", "--config", path, "--hosts", "c[1-5]")
    found = [(each["rule"], each["host"], each["devices"], each["confidence"]) for each in report["findings"]]
    assert (status, report["complete"]) == (1, False)
    assert found == [("unhealthy-device", "c2", ["0000:2a:00.0"], "confirmed")]
    assert "c[3-5]: the SSH connection was refused" in gpudrift("report", "--config", path, "--hosts", "c[1-5]").stdout


def test_a_stuck_tool_is_no_finding_and_no_clean_bill(host, config):
    host.hang()
    status, report = gpudrift_json("report", "--config", config(host.table()), "--timeout", "4")
    assert (status, report["findings"]) == (3, [])
    assert "nvidia-smi is stuck" in report["sources"][0]["message"]


def test_this_machines_cards_are_listed(host, config):
    status, inventory = gpudrift_json("inventory", "--config", config(host.table()))
    assert status == 0
    assert [(each["host"], each["uuid"]) for each in inventory["devices"]] == [("g1", card.uuid) for card in host.cards]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"hosts": "g[1-9999999]"}, "more than 200,000 hosts"),
        ({"hosts": "g1", "fanout": 0}, "fanout must be at least 1"),
        ({"hosts": "g1", "nova_conf": ["nova.conf"]}, "absolute paths"),
        ({"hosts": "g1", "root": "a\nb"}, "control characters"),
    ],
)
def test_bad_settings_are_refused_by_name(ssh_lab, config, keys, message):
    result = gpudrift("report", "--config", config(ssh_table(ssh_lab, **keys)))
    assert result.returncode == 2 and message in " ".join(result.stderr.split())
