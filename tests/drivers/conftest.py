import pytest
from demonstrators import APART, QUIET

import simstrata


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """One scripted `stack_d0` episode, whose ranges are not the task's own. Tests must not change it."""
    return simstrata.collect(
        "stack_d0", 1, tmp_path_factory.mktemp("source"), seed=3, options=APART, **QUIET
    ).path
