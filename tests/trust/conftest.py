from pathlib import Path

import pytest

CASES = Path(__file__).with_name("cases")


@pytest.fixture
def case(users_folder):
    """Works in a copy of a case's folder."""
    return lambda name: users_folder(CASES / name)
