from tests.lab.cloudstack_api import management
from tests.lab.cloudstack_kvm import kvm
from tests.lab.mariadb import cloud, mariadb

__all__ = ["cloud", "kvm", "management", "mariadb"]
