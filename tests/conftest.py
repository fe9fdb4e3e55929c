import os

import pytest

from tests.harness import clean_environment


def pytest_configure():
    """Before any fixture or import can look, hide this machine's own clusters and credentials."""
    kept = clean_environment("/nonexistent") | {
        name: value for name, value in os.environ.items() if name.startswith(("PYTEST_", "GPUDRIFT_TEST_"))
    }
    os.environ.clear()
    os.environ.update(kept)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file that names no group of its own is one."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.module.__name__))


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A fresh HOME, state folder and working folder for each test."""
    folder = tmp_path_factory.mktemp("home")
    for name, value in clean_environment(folder).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(folder)
    return folder
