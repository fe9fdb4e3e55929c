from gpudrift.repairs.slurm.drain import Drain, Undrain
from gpudrift.repairs.slurm.reconfigure import Reconfigure

FENCE = Drain()
UNFENCE = Undrain()
ACTIONS = (Reconfigure(), FENCE, UNFENCE)
