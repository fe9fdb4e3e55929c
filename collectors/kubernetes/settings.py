from gpudrift.collectors.settings import Table


class KubernetesSettings(Table, frozen=True):
    name: str | None = None
    kubeconfig: str | None = None
    context: str | None = None
