"""What a source says is never a formula, markup or a metric of its own."""

import csv as reader
import io
import json as parser

import pytest
from markdown_it import MarkdownIt

from gpudrift.report import csv, json, markdown
from tests.report.sample import sample


@pytest.mark.parametrize("write", [csv.report, csv.inventory])
@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\t=1", "\r=1", "a;=1", 'a;"=1', "a\n=1", "＝1"]
)
def test_no_cell_is_a_formula(write, separator, text):
    rows = list(reader.reader(io.StringIO(write(sample(text))), delimiter=separator))
    assert len(rows) == len(write(sample()).splitlines())
    assert [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@＝"))] == []


def test_csv_keeps_commas_and_quotes_and_leaves_unknown_empty():
    first, second = reader.DictReader(io.StringIO(csv.inventory(sample('A100, "80GB"'))))
    assert (first["model"], first["memory_mib"], second["memory_mib"]) == ('A100, "80GB"', "81920", "")


def structure(text):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown.report(sample(text)))
    return [each.type for token in tokens for each in (token, *(token.children or ())) if each.type != "text"]


@pytest.mark.parametrize(
    "text",
    [
        *("<b>x</b>", "[a](b)", "![a](b)", "a | b", "*a*", "_a_", "~~a~~", "`a`", "```", "a\n```\n# b"),
        *("# a", "- a", "1. a", "> a", "<http://a>", "a\\", "&amp;", "---"),
    ],
)
def test_markdown_keeps_its_structure(text):
    assert structure(text) == structure("plain")


@pytest.mark.parametrize("text", ["a\x9b\u202e\x1b", "训练", "file\udcff"])
def test_json_gives_the_text_back_unchanged(text):
    assert parser.loads(json.report(sample(text)).encode())["findings"][0]["owners"][0]["name"] == text
