"""The lab's configuration files."""

import base64
import json
import os

PASSWORD = "lab-CANARY-password"
HOSTS = ("gpu01.example.org", "gpu02.example.org")
VGPU_CARDS = ("0000:84:00.0", "0000:d8:00.0")
A100, H100 = "0000:3b:00.0", "0000:af:00.0"


def write_all(folder, auth_url):
    account = f"""auth_type = password
auth_url = {auth_url}
username = services
password = {PASSWORD}
project_name = admin
user_domain_id = default
project_domain_id = default"""
    tokens = f"[keystone_authtoken]\nwww_authenticate_uri = {auth_url}\nservice_token_roles_required = true\n{account}"

    def database(section, name):
        return f"[{section}]\nconnection = sqlite:///{folder}/{name}.db\nsqlite_synchronous = false"

    (folder / "keystone.conf").write_text(f"""{database("database", "keystone")}
[cache]
enabled = true
backend = oslo_cache.dict
[identity]
password_hash_rounds = 4
[fernet_tokens]
key_repository = {folder}/keys
[fernet_receipts]
key_repository = {folder}/keys
[credential]
key_repository = {folder}/keys
""")
    (folder / "placement.conf").write_text(f"""{database("placement_database", "placement")}
sync_on_startup = true
{tokens}
service_type = placement
""")
    (folder / "nova.conf").write_text(f"""[DEFAULT]
host = controller
my_ip = 127.0.0.1
state_path = {folder}
transport_url = fake:/
compute_driver = fake.LabDriver
# So that no service counts as down on a busy machine.
service_down_time = 86400
[oslo_concurrency]
lock_path = {folder}
{database("api_database", "nova_api")}
{database("database", "nova_cell1")}
[quota]
instances = -1
cores = -1
ram = -1
[vnc]
enabled = false
[filter_scheduler]
pci_in_placement = true
enabled_filters = ComputeFilter,PciPassthroughFilter
[devices]
enabled_mdev_types = nvidia-232
[pci]
report_in_placement = true
device_spec = {{"vendor_id": "10de", "product_id": "20b5"}}
device_spec = {{"vendor_id": "10de", "product_id": "2331", "resource_class": "h100", "one_time_use": "yes"}}
alias = {{"name": "a100", "vendor_id": "10de", "product_id": "20b5", "device_type": "type-PCI"}}
alias = {{"name": "h100", "resource_class": "h100", "device_type": "type-PCI"}}
[placement]
{account}
{tokens}
service_type = compute
""")
    (folder / "keys").mkdir(mode=0o700)
    for name in "01":
        (folder / "keys" / name).write_bytes(base64.urlsafe_b64encode(os.urandom(32)))
    host = {
        "gpus": {card: {"nvidia-231": 8, "nvidia-232": 4} for card in VGPU_CARDS},
        "pci": {A100: "20b5", H100: "2331"},
        "mdevs": {},
        "guests": {},
    }
    (folder / "hardware.json").write_text(json.dumps(dict.fromkeys(HOSTS, host)))
