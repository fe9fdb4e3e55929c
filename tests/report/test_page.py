import subprocess

from rich.cells import cell_len

from gpudrift.report.page import Page


def test_a_wrapped_command_pastes_as_the_same_words():
    command = """printf '%s\\n' --first-long-option=1 "SELECT id,  name FROM host" 'a  b' last\\ word and-one-more"""
    page = Page(50)
    page.command("Next", command)
    lines = page.plain().splitlines()
    assert len(lines) > 2
    assert max(map(len, lines)) <= 50
    pasted = "\n".join(lines).partition("$ ")[2]
    assert subprocess.check_output(["sh", "-c", pasted]) == subprocess.check_output(["sh", "-c", command])


def test_wide_characters_and_host_lists_stay_within_the_width():
    page = Page(40)
    page.field("Job", "训练任务 " * 20)
    page.field("Hosts", f"g[{','.join(map(str, range(100, 160, 2)))}]")
    assert max(map(cell_len, page.plain().splitlines())) <= 40
