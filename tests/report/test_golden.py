"""One expected file for each format. GPUDRIFT_TEST_REFRESH=1 writes them anew, for review."""

import os
from pathlib import Path

import pytest

from gpudrift import __version__
from gpudrift.report import csv, devices, json, markdown, prometheus, text
from gpudrift.report.page import Page
from tests.facts import NOW
from tests.report.sample import sample


def drawn(draw, *arguments):
    page = Page(80)
    draw(page, *arguments)
    return page.plain()


FORMATS = {
    "report.txt": lambda it: drawn(text.report, it, "--ssh"),
    "report-verbose.txt": lambda it: drawn(text.report, it, "--ssh", True),
    "report.json": json.report,
    "report.md": lambda it: markdown.report(it, "--ssh"),
    "report.csv": csv.report,
    "report.prom": lambda it: prometheus.report(it, it.findings[1:-1]).replace(f'"{__version__}"', '"VERSION"'),
    "inventory.txt": lambda it: drawn(devices.inventory, it),
    "inventory.json": json.inventory,
    "inventory.csv": csv.inventory,
}


@pytest.mark.parametrize("name", FORMATS)
def test_format(name, monkeypatch):
    monkeypatch.setattr("time.time", lambda: NOW)
    path, output = Path(__file__).parent / "golden" / name, FORMATS[name](sample())
    if os.environ.get("GPUDRIFT_TEST_REFRESH"):
        path.write_text(output)
    assert output == path.read_text()


@pytest.mark.parametrize("name", FORMATS)
def test_no_format_lets_a_source_drive_the_terminal(name):
    output = FORMATS[name](sample("a\x1b[2J\x07\x9b\u202e\r\x00b [bold]"))
    assert output.replace("\n", "").isprintable()
    assert "bold" in output
