"""Kubernetes repairs, best first."""

from gpudrift.repairs.kubernetes.cordon import Cordon, Uncordon
from gpudrift.repairs.kubernetes.lock import ClearLock
from gpudrift.repairs.kubernetes.orphans import DeleteOrphan
from gpudrift.repairs.kubernetes.rejected import DeleteRejected

FENCE, UNFENCE = Cordon(), Uncordon()
ACTIONS = (ClearLock(), DeleteOrphan(), FENCE, DeleteRejected(), UNFENCE)
