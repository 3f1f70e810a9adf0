"""The benchmark's small form passes its own checks. Speed is never asserted."""

from tilewright.bench import patch


def test_patched_and_unpatched_blocks_agree():
    errors = {race.workload: (race.error(), race.tolerance) for race in patch.races(quick=True)}
    assert len(errors) == 5
    assert all(0 < error <= tolerance for error, tolerance in errors.values()), errors
