"""`make chaos`. It takes too long for CI, so pytest collects it only by name."""

import os

import pytest

from tests.chaos.trial import Plan, Trial

TASKS, FAULTS, SEED = (
    int(os.environ.get(f"CHAOS_{name}", usual)) for name, usual in (("TASKS", 100), ("FAULTS", 200), ("SEED", 1))
)
SECONDS = int(os.environ.get("CHAOS_SECONDS", 300 + 15 * TASKS + 5 * FAULTS))


@pytest.mark.timeout(SECONDS + 900)
@pytest.mark.parametrize("bus", ["postgres", "kafka"])
async def test_nothing_is_lost_or_doubled(bus, tmp_path):
    trial = Trial(Plan(bus, TASKS, FAULTS, SEED, SECONDS, longest_freeze=15), tmp_path)
    violations = await trial.run()
    print(trial.summary())
    assert violations == []
