"""Scenes with enough still shapes to be culled by a tree of boxes."""

import mujoco
import numpy as np
import pytest
from drawing import random_camera, scene_depth
from oracles import RayOracle

from simstrata.render.cpu.renderer import CpuRenderer
from simstrata.world import World


def crowd(rng, count):
    spec = mujoco.MjSpec()
    kinds = mujoco.mjtGeom
    spec.worldbody.add_geom(name="floor", type=kinds.mjGEOM_PLANE, size=(0, 0, 1), pos=(0, 0, -1))
    bodies = [spec.worldbody.add_body(name=f"pile{i}", pos=rng.uniform(-1, 1, 3)) for i in range(30)]
    for i in range(count):
        bodies[i % 30].add_geom(
            type=(kinds.mjGEOM_BOX, kinds.mjGEOM_BOX, kinds.mjGEOM_CAPSULE, kinds.mjGEOM_ELLIPSOID)[i % 4],
            size=rng.uniform(0.005, 0.3, 3),
            pos=rng.uniform(-5, 5, 3) * (1, 1, 0.2),
            quat=rng.normal(size=4),
        )
    return World(spec)


@pytest.mark.parametrize(("seed", "count"), [(0, 300), (1, 513), (2, 1500)])
def test_culling_changes_no_label(seed, count):
    rng = np.random.default_rng(seed)
    world = crowd(rng, count)
    camera = random_camera(rng).changed(link=None, near=0.01)
    scene = world.compile().scene
    oracle = RayOracle(world.full_spec())
    renderer = CpuRenderer(scene)
    poses = scene.link_poses()
    frame = renderer.render(poses, camera)
    rays = oracle.cast(camera)
    assert len(renderer._stage.background().boxes) > 60
    agree = frame.link_ids.whole(camera) == oracle.link_ids(rays, [link.name for link in scene.links])
    assert agree.mean() >= 0.999
    assert np.abs(scene_depth(frame) - rays.depth)[rays.off_edges() & (rays.depth < 20)].max() < 1e-4

    poses[:10, :3] += 2.0  # A caller may move even what the scene calls still.
    loose = scene.changed(links=tuple(link.changed(moving=True) for link in scene.links))
    culled = renderer.render(poses, camera)
    plain = CpuRenderer(loose).render(poses, camera)
    np.testing.assert_array_equal(scene_depth(culled), scene_depth(plain))
    np.testing.assert_array_equal(culled.rgb(), plain.rgb())
