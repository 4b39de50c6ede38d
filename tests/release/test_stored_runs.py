"""A run that any release stored goes on opening, validating and rendering."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import simstrata
from simstrata.episodes.layout import FORMAT_VERSION
from simstrata.runs.storage.job import Job, versions

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    "version",  # From format 2, the runs have materials whose kernels are compiled on first use.
    [1, *(pytest.param(version, marks=pytest.mark.slow) for version in range(2, FORMAT_VERSION + 1))],
)
def test_a_stored_run_opens_validates_and_renders(version, tmp_path):
    run = shutil.copytree(HERE / f"format_{version}", tmp_path / "old")
    assert simstrata.validate(run).ok
    (again,) = simstrata.rerender(run, tmp_path, name="new", workers=0)
    old, new = (simstrata.open_dataset(path)[0] for path in (run, again.path))
    assert old.meta["format_version"] == version and old.contacts().num_rows > 0
    (camera,) = old.cameras
    row = old.rows(old.cameras[0])[-1]
    assert old.mask(camera, row, "object").any()
    assert np.array_equal(old.instances(camera, row), new.instances(camera, row))
    np.testing.assert_allclose(old.depth(camera, row), new.depth(camera, row), atol=1e-4)
    assert np.abs(old.rgb(camera, row) - new.rgb(camera, row).astype(float)).mean() < 10


def test_a_stored_job_differs_only_by_the_packages_that_both_releases_use():
    stored = Job.model_validate_json((HERE / "format_1/job.json").read_text())
    today = {package: stored.versions.get(package, own) for package, own in versions().items()}
    assert today.keys() != stored.versions.keys()
    assert stored.changes_to(stored.changed(versions=today)) == []
    (change,) = stored.changes_to(stored.changed(versions=today | {"mujoco": "0"}))
    assert change.startswith("versions.mujoco")
