from gpudrift.collectors.settings import Table


class CloudStackSettings(Table, frozen=True):
    name: str | None = None
    host: str | None = None
    port: int = 3306
    user: str | None = None
    password_env: str | None = None
    password_file: str | None = None
    api_url: str | None = None
    api_key_env: str | None = None
    secret_key_env: str | None = None
    log: str | None = None
