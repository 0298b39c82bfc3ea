import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def home():
    """Not under `tmp_path`, which is too long for the path of a socket."""
    with tempfile.TemporaryDirectory(prefix="home-") as folder:
        yield Path(folder)
