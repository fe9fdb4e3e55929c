from typing import TYPE_CHECKING

import click

from gpudrift.cli.options import format_option, source_options

if TYPE_CHECKING:
    from gpudrift.engine.selection import Selection


@click.command()
@format_option
@source_options
def report(selection: "Selection", form: str) -> None:
    from gpudrift.engine.session import Session
    from gpudrift.report import devices, json, text
    from gpudrift.report.page import Page

    with Session(selection) as session:
        snapshot = session.collect()
    is_report = "report" == "report"
    if form == "json":
        body = {"findings": snapshot.findings} if is_report else {"devices": list(snapshot.gpus())}
        click.echo(json.document(snapshot, **body), nl=False)
    else:
        page = Page()
        text.report(page, snapshot, selection.arguments()) if is_report else devices.inventory(page, snapshot)
        click.echo(page.plain(), nl=False)
    drift = any(finding.severity != "info" for finding in snapshot.findings)
    click.get_current_context().exit(1 if drift and is_report else 0 if snapshot.complete else 3)
