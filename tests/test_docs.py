import re

from msgspec import inspect

from gpudrift.engine.config import Config, load_config
from gpudrift.model.reading import KINDS
from gpudrift.repairs.catalogue import actions_of
from tests.harness import ROOT

PAGES = {page: page.read_text() for page in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md"))}


def test_every_link_leads_to_a_file():
    for page, text in PAGES.items():
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
            assert (page.parent / target).exists(), (page.name, target)


def test_every_example_configuration_loads(home):
    examples = [example for text in PAGES.values() for example in re.findall(r"```toml\n(.*?)```", text, re.DOTALL)]
    for example in examples:
        (home / "config.toml").write_text(example)
        assert load_config(home / "config.toml") != Config(), example
    assert examples


def test_every_configuration_key_is_documented():
    manual = "".join(PAGES.values())
    for field in inspect.type_info(Config).fields:
        table = getattr(field.type, "item_type", field.type)
        for key in getattr(table, "fields", (field,)):
            assert re.search(rf"`{key.name}`|^{key.name} =", manual, re.MULTILINE), (field.name, key.name)


def test_every_action_is_documented():
    for kind in KINDS:
        for name in actions_of(kind):
            assert all(name in PAGES[ROOT / "docs" / page] for page in ("repairs.md", f"sources/{kind}.md")), name
