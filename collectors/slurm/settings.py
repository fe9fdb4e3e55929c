from gpudrift.collectors.settings import Table


class SlurmSettings(Table, frozen=True):
    name: str | None = None
    conf: str | None = None
    rest_url: str | None = None
    token_env: str | None = None
    ssh: str | None = None
