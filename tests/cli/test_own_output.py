import pytest

from tests.harness import gpudrift


@pytest.mark.parametrize(
    ("command", "form"),
    [("report", form) for form in ("text", "json", "markdown", "csv", "prometheus")]
    + [("inventory", form) for form in ("text", "json", "csv")],
)
def test_a_report_saved_beside_its_input_is_not_read_as_a_source(home, command, form):
    (home / "cards.csv").write_text("index, pci.bus_id, name\n0, 00000000:3B:00.0, NVIDIA A100\n")
    gpudrift(command, "--demo", "--format", form, "--output", home / "earlier")
    again = gpudrift("report", "--from", home, "--from-host", "g1")
    assert again.returncode == 0 and "earlier, which is gpudrift's own output" in again.stderr
