from gpudrift.repairs.cloudstack.fence import Fence
from gpudrift.repairs.cloudstack.holders import Release, Restore
from gpudrift.repairs.cloudstack.rediscover import Rediscover
from gpudrift.repairs.cloudstack.unfence import Unfence

FENCE = Fence()
UNFENCE = Unfence()
ACTIONS = (FENCE, Release(), Rediscover(), Restore(), UNFENCE)
