from typing import TYPE_CHECKING

import click

from gpudrift.cli import exits
from gpudrift.cli.collect import collect
from gpudrift.cli.options import source_options
from gpudrift.cli.output import new_page, notify, show

if TYPE_CHECKING:
    from gpudrift.engine.selection import Selection


@click.command(
    epilog="""\b
Examples:
  gpudrift capture before.zip --ssh
  gpudrift capture ticket.zip --ssh --anonymize
  gpudrift report --from ticket.zip --format markdown

Exits 3 if a source was not read in full, else 0. Either way FILE is written."""
)
@click.argument("file", type=click.Path(dir_okay=False))
@click.option("--anonymize", is_flag=True, help="Replace host, user and workload names.")
@source_options
def capture(selection: "Selection", file: str, anonymize: bool) -> None:
    """Save what the sources answer, to replay or compare.

    The archive holds only the fields that gpudrift reads: no environments, user data, passwords or command lines.
    """
    import shlex
    from pathlib import Path

    from gpudrift.engine.capturing import capture_of, replay, replay_warning
    from gpudrift.engine.session import Session
    from gpudrift.model.text import count
    from gpudrift.report import text
    from gpudrift.state.capture import save_capture

    with Session(selection) as session:
        snapshot = collect(session)
    taken = capture_of(snapshot, session.config, anonymize)
    replayed = replay(taken)
    save_capture(Path(file), taken, replayed.sources)
    if warning := replay_warning(snapshot, replayed, anonymize):
        notify(f"warning: {warning}")
    if Path(file).is_file():  # else it went to a pipe, perhaps this one
        page = new_page()
        size = f"{Path(file).stat().st_size / 1000:,.0f} kB{', anonymized' * anonymize}"
        page.wrap([], f"Wrote {file} ({size}), with {count(len(replayed.findings), 'finding')}.")
        page.command("Replay", shlex.join(["gpudrift", "report", "--from", file]))
        text.sources(page, snapshot)
        show(page)
    click.get_current_context().exit(exits.OK if snapshot.complete else exits.INCOMPLETE)
