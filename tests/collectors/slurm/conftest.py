from tests.lab.slurm import slurm, slurm_cluster  # noqa: F401
from tests.lab.ssh import ssh_lab  # noqa: F401
