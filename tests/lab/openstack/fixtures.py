import json

import pytest

from tests.lab.openstack.cloud import Cloud
from tests.lab.openstack.services import Services

_CLOUD = pytest.StashKey[Cloud]()


@pytest.fixture
def cloud(pytestconfig, tmp_path_factory, home):
    """An empty cloud, named `lab` in ./clouds.yaml. It starts once, however many folders import this fixture."""
    if _CLOUD not in pytestconfig.stash:
        services = Services(tmp_path_factory.mktemp("openstack"))
        pytestconfig.add_cleanup(services.close)
        services.set_up()
        pytestconfig.stash[_CLOUD] = Cloud(services)
        pytestconfig.stash[_CLOUD].create_flavors()
    cloud = pytestconfig.stash[_CLOUD]
    (home / "clouds.yaml").write_text(json.dumps({"clouds": {"lab": cloud.clouds_entry()}}))
    yield cloud
    cloud.reset()
