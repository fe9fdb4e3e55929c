import pytest

from tests.lab.openstack.cloud import Cloud
from tests.lab.openstack.services import Services
from tests.lab.openstack.site import Site

# For each file that uses `cloud`: one worker runs them all, so the services start once.
ON_THE_LAB = pytest.mark.xdist_group("openstack")

_CLOUD = pytest.StashKey[Cloud]()


@pytest.fixture
def cloud(request, pytestconfig, tmp_path_factory):
    """An empty cloud. It starts once, however many folders import this fixture."""
    assert request.node.get_closest_marker("xdist_group"), "set `pytestmark = ON_THE_LAB`"
    if _CLOUD not in pytestconfig.stash:
        services = Services(tmp_path_factory.mktemp("openstack"))
        pytestconfig.add_cleanup(services.close)
        services.set_up()
        pytestconfig.stash[_CLOUD] = Cloud(services)
        pytestconfig.stash[_CLOUD].create_flavors()
    cloud = pytestconfig.stash[_CLOUD]
    yield cloud
    cloud.reset()


@pytest.fixture
def site(cloud, tmp_path):
    return Site(cloud, tmp_path)
