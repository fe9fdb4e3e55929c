"""The lab's API server, through the real collector and rules."""

from gpudrift.engine.selection import Selection
from gpudrift.engine.session import Session


def session(config, **options):
    return Session(Selection(config=str(config), **options))


def collect(config, **options):
    with session(config, **options) as opened:
        return opened.collect()


def status(snapshot):
    (source,) = snapshot.sources
    return source.status, source.message


def lists(plural):
    """Whether a request through the proxy is for a page of that kind."""
    return lambda request: request.path.partition("?")[0].endswith(f"/{plural}")
