from gpudrift.engine.config import Config
from gpudrift.inventory.snapshot import Snapshot


def remember(snapshot: Snapshot, config: Config) -> Snapshot:
    return snapshot
