import subprocess

from rich.cells import cell_len

from gpudrift.report.page import Page


def test_a_wrapped_command_pastes_as_the_same_words():
    command = """printf '%s\\n' --first-long-option=1 "two  words in quotes" 'a  b' last\\ word and-one-more"""
    page = Page(50)
    page.command("Next", command)
    lines = page.plain().splitlines()
    assert len(lines) > 2
    assert max(map(len, lines)) <= 50
    pasted = "\n".join(lines).partition("$ ")[2]
    assert subprocess.check_output(["sh", "-c", pasted]) == subprocess.check_output(["sh", "-c", command])


def test_a_long_query_breaks_between_its_words_and_never_in_a_literal():
    query = "SELECT id, bus_address, vm_id, state, managed_state FROM host WHERE name = 'a  b  c  d  e  f'"
    page = Page(50)
    page.command("See it", f'printf %s "{query}"')
    assert max(map(len, page.plain().splitlines())) <= 50
    pasted = subprocess.check_output(["sh", "-c", page.plain().partition("$ ")[2]], text=True)
    assert pasted.split() == query.split()
    assert "'a  b  c  d  e  f'" in pasted


def test_wide_characters_and_host_lists_stay_within_the_width():
    page = Page(40)
    page.field("Job", "训练任务 " * 20)
    page.field("Hosts", f"g[{','.join(map(str, range(100, 160, 2)))}]")
    assert max(map(cell_len, page.plain().splitlines())) <= 40
