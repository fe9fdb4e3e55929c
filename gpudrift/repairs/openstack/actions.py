from gpudrift.repairs.openstack.release import Release
from gpudrift.repairs.openstack.reservation import Reserve, Unreserve
from gpudrift.repairs.openstack.restore import Restore
from gpudrift.repairs.openstack.service import Disable, Enable

FENCE, UNFENCE = Disable(), Enable()
ACTIONS = (Restore(), Release(), Reserve(), FENCE, UNFENCE, Unreserve())
