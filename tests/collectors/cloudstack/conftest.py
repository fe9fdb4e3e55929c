from tests.lab.cloudstack_api import management
from tests.lab.mariadb import cloud, mariadb

__all__ = ["cloud", "management", "mariadb"]
