import mink
import numpy as np
import pytest

from simstrata.motion.pose_error import pose_error


@pytest.mark.parametrize("angle", [1e-3, 0.099, 0.101, 1.0, 3.1])
def test_the_pose_error_and_its_derivative_are_minks(angle):
    rng = np.random.default_rng(0)
    axis = rng.normal(size=3)
    twist = np.concatenate([rng.normal(size=3), angle * axis / np.linalg.norm(axis)])
    pose = mink.SE3.exp(rng.normal(size=6))
    target = pose @ mink.SE3.exp(twist)
    error, derivative = pose_error(pose.as_matrix(), target.as_matrix())
    np.testing.assert_allclose(error, twist, atol=1e-10)
    np.testing.assert_allclose(derivative, -(target.inverse() @ pose).jlog(), atol=1e-8)
