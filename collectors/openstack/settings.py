from gpudrift.collectors.settings import Table


class OpenStackSettings(Table, frozen=True):
    name: str | None = None
    cloud: str | None = None
