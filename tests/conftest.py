import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder with phrasebank/ and banking77/, which the project may not ship."""
    folder = os.environ.get("PCABENCH_TEST_DATA")
    if not folder:
        pytest.skip("PCABENCH_TEST_DATA does not name a folder with the real data sets")
    return Path(folder).resolve()
