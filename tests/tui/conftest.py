from tests.lab.slurm import slurm, slurm_cluster  # noqa: F401
