"""Typed rows. A column that was not given is None, like NULL; states are compared in lower case."""

from msgspec import Struct

from gpudrift.model.identifiers import device_id, parse_address, parse_uuid


class Record(Struct, frozen=True, gc=False, kw_only=True):
    id: str
    uuid: str | None = None

    @property
    def from_api(self) -> bool:
        return self.id == self.uuid


class DeviceRow(Record, frozen=True, kw_only=True):
    bus_address: str
    host_id: str
    vm_id: str | None
    state: str
    managed_state: str | None = None
    type: str | None = None
    parent_gpu_device_id: str | None = None
    card_id: str | None = None
    vgpu_profile_id: str | None = None
    host_name: str | None = None
    card_name: str | None = None
    profile_name: str | None = None
    vm_name: str | None = None
    vm_state: str | None = None

    @property
    def address(self) -> str | None:
        return parse_address(self.bus_address)

    @property
    def mdev(self) -> str | None:
        """By shape: discovery stores type PCI for mdevs too."""
        return parse_uuid(self.bus_address)

    @property
    def device(self) -> str:
        return device_id(self.bus_address)

    @property
    def unmanaged(self) -> bool:
        return (self.managed_state or "").lower() == "unmanaged"

    @property
    def vgpu_only(self) -> bool:
        return (self.type or "").lower() == "vgpuonly"

    def is_in(self, *states: str) -> bool:
        return self.state.lower() in states


class HostRow(Record, frozen=True, kw_only=True):
    name: str | None = None
    status: str | None = None
    resource_state: str | None = None
    type: str | None = None
    hypervisor_type: str | None = None
    private_ip_address: str | None = None
    version: str | None = None
    removed: str | None = None


class VmRow(Record, frozen=True, kw_only=True):
    state: str
    host_id: str | None = None
    instance_name: str | None = None
    name: str | None = None
    service_offering_id: str | None = None
    removed: str | None = None
    update_time: str | None = None
    update_count: str | None = None
    power_state: str | None = None
    hypervisor_type: str | None = None
    domain_id: str | None = None

    @property
    def key(self) -> str:
        """Its `Owner.id`. A libvirt domain has the same UUID."""
        return self.uuid or self.id

    @property
    def destroyed(self) -> bool:
        return self.removed is not None or self.state.lower() in ("destroyed", "expunging")


class OfferingRow(Record, frozen=True, kw_only=True):
    vgpu_profile_id: str | None
    gpu_count: str | None

    @property
    def gpus(self) -> int:
        return int(self.gpu_count or 1) if self.vgpu_profile_id else 0


class CardRow(Record, frozen=True, kw_only=True):
    device_name: str | None = None
    vendor_id: str | None = None


class ProfileRow(Record, frozen=True, kw_only=True):
    name: str | None


def is_kvm(hypervisor: str | None) -> bool:
    """Only KVM's GPUs have rows. A paste without the column gets the benefit of the doubt."""
    return (hypervisor or "kvm").lower() == "kvm"
