import pytest

from tests.collectors.openstack.sketch import Sketch
from tests.lab.openstack.fixtures import cloud, site

__all__ = ["cloud", "site", "sketch"]


@pytest.fixture
def sketch(tmp_path):
    return Sketch(tmp_path / "saved")
