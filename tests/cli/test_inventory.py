import csv
import io

from gpudrift import demo
from tests.harness import gpudrift, gpudrift_json
from tests.report.schemas import valid


def test_json_and_csv_list_every_device_of_the_demo():
    code, inventory = gpudrift_json("inventory", "--demo")
    devices = valid("inventory", inventory)["devices"]
    listed = {(it["host"].partition(".")[0], it["address"]) for it in devices}
    assert code == 0
    assert listed >= {(it.name, card.address) for it in demo.demo_fleet().rack.machines for card in it.cards}
    assert {it["kind"] for it in devices} == {"card", "mig", "vf", "mdev"}
    rows = csv.DictReader(io.StringIO(gpudrift("inventory", "--demo", "--format", "csv").stdout))
    assert [(it["host"], it["key"]) for it in rows] == [(it["host"], it["key"]) for it in devices]


def test_the_text_fits_80_columns_and_shows_each_partitions_whole_uuid():
    text = gpudrift("inventory", "--demo").stdout
    assert [line for line in text.splitlines() if len(line) > 80 and len(line.split()) > 1] == []
    cards = [card for machine in demo.demo_fleet().rack.machines for card in machine.cards]
    assert all(partition.uuid in text for card in cards for partition in card.partitions)


def test_a_ledger_alone_lists_its_gpus_and_says_what_is_unknown(home):
    folder = demo.generate(4).save(home / "saved")
    code, inventory = gpudrift_json("inventory", "--from", folder / "slurm/nodes.txt")
    assert code == 3
    assert [(it["address"], it["health"]) for it in inventory["devices"]] == [(None, "unknown")] * 4


def test_an_idle_card_is_not_free_or_safe_while_its_ledger_is_unread(home):
    uuid = "GPU-3fa2b1c4-0000-4000-8000-000000000001"
    (home / "cards").write_text(f"index, uuid, pci.bus_id, name\n0, {uuid}, 00000000:3B:00.0, NVIDIA A100\n")
    (home / "apps").write_text("gpu_uuid, pid, process_name, used_gpu_memory [MiB]\n")
    saved = ("--from", home, "--from-host", "g1")
    assert [each["state"] for each in gpudrift_json("inventory", *saved)[1]["devices"]] == ["free"]
    assert gpudrift_json("why", "g1", *saved)[0] == 3
    (home / "nodes").write_text("slurm_load_node error: Unable to contact slurm controller\n")
    assert [each["state"] for each in gpudrift_json("inventory", *saved)[1]["devices"]] == ["unknown"]
