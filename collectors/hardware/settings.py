from gpudrift.collectors.settings import Table


class HardwareSettings(Table, frozen=True):
    """This machine's own GPUs."""

    name: str | None = None


class SshSettings(Table, frozen=True):
    """Other hosts' GPUs."""

    name: str | None = None
    hosts: str | None = None
    options: tuple[str, ...] = ()
