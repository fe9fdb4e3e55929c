import pytest

from tests.lab.kubernetes import kube
from tests.lab.kubernetes_front import front_of

__all__ = ["config", "front", "fronted", "kube"]


@pytest.fixture
def config(kube, tmp_path):
    """As the account of deploy/kubernetes/read.yaml."""
    return kube.config(tmp_path / "config.toml")


@pytest.fixture
def front(kube):
    with front_of(kube) as server:
        yield server


@pytest.fixture
def fronted(kube, front, tmp_path):
    """The same account, through the proxy."""
    return kube.config(tmp_path / "fronted.toml", server=front.url)
