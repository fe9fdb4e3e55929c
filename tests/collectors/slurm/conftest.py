from tests.lab.ssh import ssh_lab  # noqa: F401
