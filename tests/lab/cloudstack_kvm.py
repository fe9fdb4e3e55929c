"""The hypervisor behind the `cloud` lab's rows, for the real probe and real virsh."""

import pytest

from tests.lab.gpu_host import GpuHost
from tests.lab.mariadb import ADDRESSES, HOST, uuid_of


def run_vm(host, number, *devices):
    host.add_domain(f"i-2-{number}-VM", uuid_of("vm_instance", number), devices)


@pytest.fixture
def kvm(tmp_path):
    """As the rows say: four cards, of which VM 7 has the first two. It lacks xmlstarlet until a test installs it."""
    host = GpuHost(tmp_path / HOST, HOST)
    for address in ADDRESSES:
        host.add_function(address, device="0x26b9")
    run_vm(host, 7, *ADDRESSES[:2])
    return host
