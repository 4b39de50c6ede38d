"""An episode's stored poses in one client's 3D view."""

import math

import numpy as np
import viser

from simstrata.episodes.reader import Episode
from simstrata.geometry.poses import from_matrix
from simstrata.web.scenes import SceneView, aim, place

ROAMING = 0.5
"""A robot that gets this many metres from its start is followed."""
TRAIL_POINTS, MAX_TRAILS = 500, 100
TRAIL, FRUSTUM = (90, 169, 255), (250, 160, 80)


class Replay:
    """The scene, the cameras, and the paths of the robots and objects that move."""

    def __init__(self, client: viser.ClientHandle, episode: Episode) -> None:
        self.client, self._episode = client, episode
        scene, api = episode.scene, client.scene
        self._view = SceneView(api, scene, "/episode")
        movers = [e for e in scene.entities if e.role != "background" and scene.link(e.name).moving]
        paths = {entity.name: episode.pose(entity.name)[:, :3] for entity in movers[:MAX_TRAILS]}
        for number, path in enumerate(paths.values()):
            points = path[:: math.ceil(len(path) / TRAIL_POINTS)]
            if np.ptp(points, axis=0).max() > 0.01:
                api.add_line_segments(
                    f"/episode/path{number}",
                    np.stack([points[:-1], points[1:]], 1),
                    TRAIL,
                    thickness=2,
                    thickness_units="screen",
                )
        if not scene.shapes:
            api.add_grid("/episode/floor", 2, 2, cell_size=0.1, section_size=0.5)
        self._frusta = {
            name: api.add_camera_frustum(
                f"/episode/camera{number}",
                2 * math.atan2(shot.height / 2, shot.fy),
                shot.width / shot.height,
                scale=0.05,
                thickness=1.5,
                thickness_units="screen",
                color=FRUSTUM,
            )
            for number, (name, shot) in enumerate(episode.stored.meta.cameras.items())
            if shot.calibrated
        }
        roaming = [
            name
            for name, path in paths.items()
            if episode.entities[name].role == "robot" and np.ptp(path[:, :2], axis=0).max() > ROAMING
        ]
        self._followed = paths[roaming[0]] if len(roaming) == 1 else None
        self._row = 0
        if self._followed is not None:
            aim(client.camera, self._followed[0] + [(-1.2, -1.2, 0), (1.2, 1.2, 0.4)], rise=1.1)
        else:
            shown = [link.id - 1 for link in scene.links if scene.entity(link.entity).role != "background"]
            points = np.concatenate([episode.link_poses(0)[shown or slice(None), :3], *paths.values()])
            aim(client.camera, np.concatenate([points - 0.06, points + 0.06]))

    @property
    def can_follow(self) -> bool:
        return self._followed is not None

    def show(self, row: int, follow: bool) -> None:
        poses, stored = self._episode.link_poses(row), self._episode.stored
        with self.client.atomic():
            self._view.update(poses)
            for name, frustum in self._frusta.items():
                place(frustum, from_matrix(stored.outline.camera_pose(stored.meta.cameras[name], poses)))
            if follow and self._followed is not None:
                self.client.camera.position += (self._followed[row] - self._followed[self._row]) * (1, 1, 0)
                self._row = row
        self.client.flush()

    def remove(self) -> None:
        self._view.remove()
