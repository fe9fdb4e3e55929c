import os

import pytest

from tests.harness import clean_environment


def pytest_configure(config):
    """Before any fixture or import can look, hide this machine's own clusters and credentials."""
    kept = clean_environment("/nonexistent") | {
        name: value for name, value in os.environ.items() if name.startswith(("PYTEST_", "GPUDRIFT_TEST_"))
    }
    config.outer_environment = dict(os.environ)
    os.environ.clear()
    os.environ.update(kept)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A fresh HOME, state folder and working folder for each test."""
    folder = tmp_path_factory.mktemp("home")
    for name, value in clean_environment(folder).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(folder)
    return folder
