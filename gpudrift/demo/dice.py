"""The demo's clock and its seeded choices."""

import random
import time
import uuid

NOW = 1772442000.0  # 2026-03-02T09:00:00Z
MINUTE, HOUR, DAY = 60, 3600, 86400
USERS = ("amara", "bjorn", "chen", "devi", "elena", "farid", "grace", "hiro")


class Dice(random.Random):
    def uuid(self) -> str:
        return str(uuid.UUID(int=self.getrandbits(128), version=4))

    def age(self) -> int:
        """Seconds since a settled workload started."""
        return self.randint(HOUR, 2 * DAY)


def ago(seconds: float, form: str = "%Y-%m-%dT%H:%M:%SZ") -> str:
    return time.strftime(form, time.gmtime(NOW - seconds))


def epoch_ago(seconds: float) -> int:
    return int(NOW - seconds)
