"""A user's scene as the setting of a YAML task."""

import math

import numpy as np
import pytest
import trimesh
import yaml

import simstrata
from simstrata import InputError
from simstrata.tasks import find_task

HEIGHT = 0.68
TURN = math.radians(30)
CENTRE = np.array([2.0, 1.0])
BOXES = {  # In the desk's frame: each part's centre and half-extents.
    "floor": ((0, 0, -0.05), (3, 3, 0.05)),
    "wall": ((0, 0.55, 1.2), (3, 0.05, 1.2)),
    "bed": ((0, -2.2, 0.2), (1, 0.7, 0.2)),
    "desk": ((0, 0, HEIGHT - 0.02), (0.9, 0.5, 0.02)),
    "leg": ((0, 0, 0.32), (0.1, 0.1, 0.32)),
    "lemon": ((0.6, 0.1, HEIGHT + 0.15), (0.2, 0.3, 0.15)),
}
FRAME = trimesh.transformations.rotation_matrix(TURN, (0, 0, 1))
FRAME[:2, 3] = CENTRE


def write_room(path):
    """Writes a room whose desk stands askew and away from the origin, with a crate named `lemon` on it."""
    meshes = {
        name: trimesh.creation.box(2 * np.array(half)).apply_translation(centre).apply_transform(FRAME)
        for name, (centre, half) in BOXES.items()
    }
    if path.suffix == ".xml":
        geoms = "".join(
            f'<geom name="{name}" type="box" pos="{x} {y} {z}" size="{a} {b} {c}"/>'
            for name, ((x, y, z), (a, b, c)) in BOXES.items()
        )
        path.write_text(
            f'<mujoco><worldbody><frame pos="2 1 0" euler="0 0 30">{geoms}</frame></worldbody></mujoco>'
        )
    elif path.suffix == ".glb":  # One mesh for the whole room, with y up.
        y_up = trimesh.transformations.rotation_matrix(-math.pi / 2, (1, 0, 0))
        trimesh.Scene({"room": trimesh.util.concatenate(meshes.values()).apply_transform(y_up)}).export(path)
    else:  # In centimetres.
        prims = "".join(
            f'def Mesh "{name}" {{\npoint3f[] points = {list(map(tuple, (100 * mesh.vertices).tolist()))}\n'
            f"int[] faceVertexCounts = {[3] * 12}\n"
            f"int[] faceVertexIndices = {mesh.faces.ravel().tolist()}\n}}\n"
            for name, mesh in meshes.items()
        )
        path.write_text(f'#usda 1.0\n(\nmetersPerUnit = 0.01\nupAxis = "Z"\n)\n{prims}')


def write_task(folder, setting):
    objects = {"lemon": {"x": [0.4, 0.5], "y": [0.1, 0.2]}}
    content = {"objects": objects, "markers": {"spot": {"x": 0.45, "y": -0.15}}, "setting": setting}
    (folder / "task.yaml").write_text(yaml.safe_dump(content | {"goal": {"pick": "lemon", "place": "spot"}}))
    return folder / "task.yaml"


def in_desks_frame(details, position):
    x, y, yaw = (details["arm_in_setting"][key] for key in ("x", "y", "yaw"))
    arm = trimesh.transformations.rotation_matrix(yaw, (0, 0, 1))
    arm[:2, 3] = x, y
    return (np.linalg.inv(FRAME) @ arm @ (*position, 1))[:3]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["room.xml", "room.glb", "room.usda"])
def test_the_task_is_done_on_the_free_part_of_the_desk(name, tmp_path):
    if name.endswith(".usda"):
        pytest.importorskip("pxr")
    write_room(tmp_path / name)
    run = simstrata.collect(write_task(tmp_path, name), 1, tmp_path, resolution="96x72", workers=0)
    assert (run.n_success, run.n_attempts) == (1, 1)
    (episode,) = simstrata.open_dataset(run.path)
    details = episode.meta["details"]
    assert in_desks_frame(details, episode.pose("panda")[0, :3])[2] == pytest.approx(HEIGHT, abs=1e-5)
    for row in (0, -1):
        x, y, z = in_desks_frame(details, episode.pose("lemon")[row, :3])
        assert -0.9 < x < 0.4
        assert abs(y) < 0.5
        assert HEIGHT - 0.001 < z < HEIGHT + 0.05
        assert episode.mask("front", row, "lemon").any()
    touched = {contact["entity_b"] for contact in episode.contacts().to_pylist() if contact["frame"] < 3}
    assert touched == {"room" if name.endswith(".glb") else "desk"}


@pytest.mark.slow
def test_the_surface_and_the_arms_place_can_be_given(tmp_path):
    write_room(tmp_path / "room.xml")

    def build(**setting):
        task = find_task(str(write_task(tmp_path, {"file": "room.xml"} | setting)))()
        return task.build(np.random.default_rng(0)).compile()

    for given in ({"surface": "bed"}, {"height": 0.4}):
        assert build(**given).scene.link("panda").pose[2] == pytest.approx(0.4)
    beside = build(base=(FRAME @ (-0.4, -0.7, 0, 1))[:2].tolist(), yaw_degrees=120)
    assert np.allclose(in_desks_frame(beside.details, (0.5, 0, 0)), (-0.4, -0.2, 0))
    file_origin = in_desks_frame(beside.details, beside.scene.link("desk").pose[:3])
    assert np.allclose(FRAME @ (*file_origin, 1), (0, 0, 0, 1), atol=1e-5)
    assert beside.scene.entity("arm_stand").role == "background"
    with pytest.raises(InputError, match=r"dsk.*desk"):
        build(surface="dsk")
    with pytest.raises(InputError, match=r"no level surface with free room.*desk \(1.80 m² at 0.68 m\)"):
        build(surface="wall")
    with pytest.raises(InputError, match=r"gone\.xml does not exist"):
        build(file="gone.xml")
    with pytest.raises(InputError, match=r"kichen.*kitchen"):
        find_task(str(write_task(tmp_path, "kichen")))
