from pathlib import Path

import pytest
import torch

torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def real_data():
    """Finds a real recording, which the repository does not ship, or skips the test."""

    def find(name):
        path = Path(__file__).resolve().parents[2] / "shared" / "data" / name
        if not path.exists():
            pytest.skip(f"the recording {name} is not beside this checkout, in ../shared/data")
        return path

    return find


@pytest.fixture(autouse=True)
def scratch_working_directory(tmp_path_factory, monkeypatch):
    """Keeps the default runs/ folder out of the checkout."""
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))
