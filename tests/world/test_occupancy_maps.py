"""Reading ROS maps, slicing scenes, and routes."""

import json
import math

import numpy as np
import pytest
import trimesh
import yaml
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

import simstrata
from simstrata.geometry.polylines import arc_lengths
from simstrata.motion.routes import plan_route
from simstrata.scene.occupancy import OccupancyMap
from simstrata.utils.errors import InputError, Notice
from simstrata.world.sites.map_files import read_map

KEYS = {"resolution": 0.5, "origin": [0, 0, 0], "negate": 0, "occupied_thresh": 0.65, "free_thresh": 0.196}


def ros_map(folder, image, name="map.png", **keys):
    if isinstance(image, bytes):
        (folder / name).write_bytes(image)
    elif image is not None:
        Image.fromarray(np.asarray(image, dtype=np.uint8)).save(folder / name)
    settings = {key: value for key, value in ({"image": name} | KEYS | keys).items() if value is not None}
    (folder / "map.yaml").write_text(yaml.safe_dump(settings))
    return folder / "map.yaml"


def sliced(scene, folder, **settings):
    """Grey levels, and the middle of each cell, by the ROS convention alone."""
    simstrata.make_map(scene, folder / "map", overwrite=True, **settings)
    keys = yaml.safe_load((folder / "map/map.yaml").read_text())
    greys = np.array(Image.open(folder / "map/map.png"))
    rows, columns = np.indices(greys.shape)
    step = keys["resolution"]
    x, y, _ = keys["origin"]
    return greys, x + (columns + 0.5) * step, y + (len(greys) - rows - 0.5) * step


def mjcf(folder, geoms):
    (folder / "scene.xml").write_text(f"<mujoco><worldbody>{geoms}</worldbody></mujoco>")
    return folder / "scene.xml"


@pytest.mark.parametrize(
    ("name", "counts"),
    {
        "nav2_depot": (179481, 5947, 0, 0),
        "nav2_depot_speed": (0, 3735, 0, 181693),
        "nav2_tb3_sandbox": (7903, 870, 138683, 0),
        "nav2_testmap": (71, 29, 0, 0),
        "aws_small_warehouse": (93698, 3673, 23607, 0),
        "f1tenth_berlin": (107954, 252046, 0, 0),
    }.items(),
)
def test_real_maps_have_their_cell_counts(shared_data, name, counts):
    assert tuple(read_map(next((shared_data / "maps" / name).glob("*.yaml"))).counts().values()) == counts


@pytest.mark.parametrize(
    ("image", "name", "keys", "cells"),
    [
        (b"P2\n# made by hand\n3 1\n# still the header\n255\n0 205\n254\n", "a.pgm", {}, [100, -1, 0]),
        (b"P5 3 1 255\n\n\xcd\xfe", "a.pgm", {}, [100, -1, 0]),
        (b"P5 3 1 1000\n\x00\x00\x01\xf4\x03\xe8", "a.pgm", {}, [100, -1, 0]),
        (b"P2 3 1 15\n0 8 15", "a.pgm", {}, [100, -1, 0]),
        ([[0, 128, 255]], "a.bmp", {"negate": True}, [0, -1, 100]),
        ([[0, 205, 254]], "a.png", {"free_thresh": 0.25}, [100, 0, 0]),
        (
            [[0, 102, 255]],
            "a.png",
            {"mode": "Scale", "free_thresh": 0.2, "occupied_thresh": 0.7},
            [100, 80, 0],
        ),
        ([[0, 42, 101]], "a.png", {"mode": "raw", "negate": 1}, [0, 42, -1]),
        ([[(0, 255), (0, 254), (255, 0)]], "a.png", {}, [100, -1, -1]),
        ([[(7, 0), (100, 9), (255, 255)]], "a.png", {"mode": "raw"}, [7, 100, -1]),
        ([[(0, 0, 255), (0, 255, 0), (255, 255, 250)]], "a.png", {}, [100, -1, 0]),
    ],
)
def test_each_kind_of_map_is_read(tmp_path, image, name, keys, cells):
    assert read_map(ros_map(tmp_path, image, name, **keys)).cells.tolist() == [cells]


def test_unknown_space_that_becomes_free_is_pointed_out(tmp_path):
    with pytest.warns(Notice, match="2 cells of grey 205 free"):
        read_map(ros_map(tmp_path, [[0, 205, 205, 254]], free_thresh=0.25))


@pytest.mark.slow
def test_workers_do_not_repeat_a_note_on_the_map(tmp_path, capfd):
    path = ros_map(tmp_path, np.full((20, 30), 205), free_thresh=0.25)
    with pytest.warns(Notice, match="grey 205"):
        assert simstrata.drive(scene=path, out=tmp_path, distance=1, render=False, workers=1).ok
    assert "grey 205" not in capfd.readouterr().err


def test_an_empty_mode_is_the_default(tmp_path):
    path = ros_map(tmp_path, [[0, 205, 254]])
    path.write_text(path.read_text() + "mode:\n")
    assert read_map(path).cells.tolist() == [[100, -1, 0]]


def test_a_turned_map_keeps_its_place_as_walls(tmp_path):
    image = np.full((20, 30), 254)
    image[0, 29] = 0
    path = ros_map(tmp_path, image, origin=[2, 3, math.pi / 2])
    assert read_map(path).at([(2 - 9.75, 3 + 14.75), (1, 4), (3, 4)]).tolist() == [100, 0, -1]
    episode = simstrata.open_dataset(
        simstrata.drive(scene=path, out=tmp_path, distance=1, render=False, workers=0).path
    )[0]
    wall = next(shape for shape in episode.scene.shapes if shape.link == "walls/walls").mesh.vertices.mean(0)
    assert episode.pose("walls")[0] == pytest.approx([2, 3, 0, 0.5**0.5, 0, 0, 0.5**0.5])
    assert wall[:2] == pytest.approx((14.75, 9.75))


@pytest.mark.parametrize(
    ("image", "keys", "words"),
    [
        (None, {}, "map.png is missing"),
        (b"not an image", {}, "not an image"),
        (b"P5 30 30 255\n123", {}, "cut short"),
        ([[0]], {"resolution": None, "resolutoin": 1}, "Did you mean 'resolution'"),
        ([[0]], {"origin": None}, "origin: Field required"),
        ([[0]], {"mode": "binary"}, "'trinary', 'scale' or 'raw'"),
        ([[0]], {"free_thresh": 0.9}, "must not be above"),
        (b"P5 7000 7000 255\n", {}, "too large"),
        (b"P5 90000 90000 255\n", {}, "too large"),
        (np.full((2, 2), 254), {}, "no room for a robot of radius 0.55 m"),
        (np.full((9, 9), 205), {}, "no cell is free"),
    ],
)
def test_a_bad_map_gets_one_clear_error(cli, tmp_path, image, keys, words):
    ran = cli("drive", "--scene", ros_map(tmp_path, image, **keys), "--workers", 0)
    assert (ran.code, ran.err.count("\n")) == (2, 1) and words in ran.err
    assert not (tmp_path / "data").exists()


def test_keys_of_other_tools_are_named_and_ignored(tmp_path):
    with pytest.warns(Notice, match="building"):
        assert read_map(ros_map(tmp_path, [[0]], building="A")).cells.tolist() == [[100]]


@pytest.mark.parametrize("kind", ["xml", "obj", "glb"])
def test_a_closed_box_over_the_origin_is_occupied_inside_too(tmp_path, kind):
    scene = tmp_path / f"scene.{kind}"
    settings = {}
    meshes = trimesh.Scene(
        [trimesh.creation.box(bounds=b) for b in ([(-3, -2, -0.2), (3, 2, 0)], [(-1, -0.5, 0), (0.5, 1, 2)])]
    )
    if kind == "xml":
        mjcf(
            tmp_path, '<geom type="plane" size="3 2 1"/><geom type="box" pos="-.25 .25 1" size=".75 .75 1"/>'
        )
    elif kind == "glb":
        meshes.apply_transform(trimesh.transformations.rotation_matrix(-math.pi / 2, (1, 0, 0))).export(scene)
    else:
        meshes.apply_translation((0, 0, 1)).scaled(1000).export(scene)
        settings = {"scale": 0.001, "floor": 1}
    greys, x, y = sliced(scene, tmp_path, **settings)
    assert greys.shape == (80, 120)
    assert (greys == np.where((x > -1) & (x < 0.5) & (y > -0.5) & (y < 1), 0, 254)).all()


@pytest.mark.parametrize("kind", ["xml", "glb"])
@pytest.mark.filterwarnings("ignore:.*backdrop")
def test_a_dome_does_not_size_the_map_of_a_room(tmp_path, kind):
    if kind == "xml":
        walls = "".join(
            f'<geom type="box" pos="{x} {y} 1" size="{5 - abs(x)} {5 - abs(y)} 1"/>'
            for x, y in ((4.9, 0), (-4.9, 0), (0, 4.9), (0, -4.9))
        )
        scene = mjcf(
            tmp_path,
            f'<geom type="plane" size="0 0 1"/><geom size="500" contype="0" conaffinity="0"/>{walls}',
        )
    else:
        room = trimesh.creation.box(bounds=[(-5, 0, -5), (5, 3, 5)])
        room.invert()
        trimesh.Scene([room, trimesh.creation.icosphere(2, 500)]).export(scene := tmp_path / "scene.glb")
    greys, x, y = sliced(scene, tmp_path)
    assert greys.shape == (200, 200)
    assert (greys[np.maximum(abs(x), abs(y)) < 4.8] == 254).all()


def test_a_wall_that_is_taken_for_a_backdrop_is_still_in_the_way(tmp_path):
    geoms = '<geom type="plane" size="2 2 1"/><geom name="long" type="box" pos="0 1 1" size="90 .05 1"/>'
    with pytest.warns(Notice, match="'long' is taken for a backdrop"):
        greys, _, y = sliced(mjcf(tmp_path, geoms), tmp_path)
    assert greys.shape == (80, 80) and ((greys == 0) == (abs(y - 1) < 0.05)).all()


def test_only_the_band_counts_and_cells_without_a_floor_are_unknown(tmp_path):
    floors = '<geom type="box" pos="0 0 -.1" size="4 1 .1"/><geom type="box" pos="3 2 -.1" size="1 1 .1"/>'
    things = (
        '<geom type="box" pos="-3 0 1" size=".5 .5 .1"/><geom type="cylinder" pos="0 0 .3" size=".8 .3"/>'
    )
    scene = mjcf(tmp_path, floors + things)
    greys, x, y = sliced(scene, tmp_path)
    assert (greys[(y > 1) & (x < 2)] == 205).all() and (greys[(y < 1) & (abs(x) > 1)] == 254).all()
    assert (greys[np.hypot(x, y) < 0.8] == 0).all() and np.hypot(x, y)[greys == 0].max() < 0.84
    assert (sliced(scene, tmp_path, z_max=2)[0][(abs(x + 3) < 0.5) & (abs(y) < 0.5)] == 0).all()


def test_the_map_command(cli, tmp_path):
    counts = json.loads(cli("map", "office", "--rooms", 1, "--out", "m", "--json").out)["counts"]
    assert read_map(tmp_path / "m").counts() == counts and counts["free"] > 5 * counts["occupied"] > 0
    assert "--overwrite" in cli("map", "office", "--out", "m").err
    assert "for the warehouse" in cli("map", "office", "--out", "n", "--racks", 3).err
    huge = cli("map", mjcf(tmp_path, '<geom type="plane" size="900 900 1"/>'), "--out", "n")
    assert huge.code == 2 and "1,800 × 1,800 m" in huge.err and "scale" in huge.err


def test_routes_keep_the_radius_and_are_nearly_the_shortest():
    rng = np.random.default_rng(0)
    radius = 0.25
    found = 0
    cells = np.zeros((80, 120), dtype=np.int8)
    for row, column, height, width in rng.integers((0, 0, 1, 1), (80, 120, 20, 20), (22, 4)):
        cells[row : row + height, column : column + width] = 100 if row % 2 else -1
    occupancy = OccupancyMap(cells, 0.1, (1.0, -2.0, 0.4))
    walls = KDTree(occupancy.to_world(np.argwhere(np.pad(cells != 0, 1, constant_values=True)) - 1))
    places = occupancy.to_world(np.argwhere(occupancy.inflated(radius).cells == 0))
    assert len(places) == (walls.query(occupancy.to_world(np.argwhere(cells == 0)))[0] > radius).sum()
    a, b = KDTree(places).query_pairs(0.15, output_type="ndarray").T
    graph = coo_array((np.linalg.norm(places[a] - places[b], axis=1), (a, b)), (len(places),) * 2)
    for start, goal in rng.integers(len(places), size=(25, 2)):
        shortest = dijkstra(graph, directed=False, indices=start)[goal]
        if math.isinf(shortest):
            with pytest.raises(InputError, match="cannot reach"):
                plan_route(occupancy, radius, places[start], places[goal])
            continue
        route = plan_route(occupancy, radius, places[start], places[goal])
        found = found + 1
        assert route[[0, -1]] == pytest.approx(places[[start, goal]])
        assert walls.query(np.linspace(route[:-1], route[1:], 200))[0].min() > radius - 0.071
        assert arc_lengths(route)[-1] < 1.25 * shortest + 0.3 and len(route) < 4 + 2 * shortest
    assert found > 10
