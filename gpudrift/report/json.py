import time

import msgspec

from gpudrift.inventory.snapshot import Snapshot
from gpudrift.model.text import timestamp


def document(snapshot: Snapshot, **body: object) -> str:
    head = {"schema": 1, "generated_at": timestamp(time.time()), "complete": snapshot.complete}
    return msgspec.json.encode(head | {"sources": snapshot.sources} | body).decode() + "\n"
