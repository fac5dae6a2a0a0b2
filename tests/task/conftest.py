from functools import partial

import pytest


@pytest.fixture
def start_team(start_team):
    return partial(start_team, "task", "project", "journal")
