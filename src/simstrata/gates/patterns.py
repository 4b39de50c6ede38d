"""Matching of the glob patterns in formulas, and of goals' names, to entities and links."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.scene import Entity, Scene
from simstrata.scene.bounding_boxes import shape_boxes
from simstrata.utils.errors import InputError

PREFIX = re.compile(r"\b(name|class|role):")
"""An optional prefix that restricts a glob to entities' names, classes or roles."""


@dataclass(frozen=True)
class PatternMatches:
    """The entities or single links that a pattern matched."""

    names: list[str]
    roots: Array
    """The index of each one's root link in a row's poses."""
    owns: Array
    """A (things, link ids) mask of the links that belong to each."""

    def __len__(self) -> int:
        return len(self.names)

    def boxes(self, scene: Scene) -> Array:
        """Return (matches, 2, 3) bounding boxes of each root link's visible shapes, in that link's frame."""
        boxes = []
        for name, root in zip(self.names, self.roots, strict=True):
            shapes = [shape for shape in scene.shapes if shape.link == scene.links[root].name]
            if not shapes:
                raise InputError(f"Nothing can be inside {name!r}: it has no visible shape.")
            corners = shape_boxes(shapes).corners()
            boxes.append([corners.min((0, 1)), corners.max((0, 1))])
        return np.array(boxes)


def match_pattern(scene: Scene, pattern: str) -> PatternMatches:
    """Return what a pattern matches: globs joined by |, on entities' names, classes and roles.

    A glob with a / matches links' names. Every glob must match something, so that a misspelling cannot switch
    a clause off.
    """
    names = []
    for glob in (part.strip() for part in pattern.split("|")):
        matched = [
            link.name
            for link in scene.links
            if "/" in glob
            and fnmatchcase(link.name, glob)
            and (glob.startswith("distractor") or not scene.entity(link.entity).distractor)
        ]
        matched += [entity.name for entity in _entities(scene, glob)]
        if not matched:
            listed = ", ".join(entity.name for entity in scene.entities[:40])
            raise InputError(
                f"The pattern {glob!r} matches no entity's name, class or role. The entities: {listed}."
            )
        names += matched
    return match_names(scene, *names)


def match_names(scene: Scene, *names: str) -> PatternMatches:
    """Return exactly the entities and the links ("entity/link") that have these names."""
    roots = {name: scene.link(name) for name in names}
    owns = np.zeros((len(roots), len(scene.links) + 1), dtype=bool)
    for owned_links, (name, root) in zip(owns, roots.items(), strict=True):
        owned_links[scene.link_entities() == scene.entity(name).id if name == root.entity else root.id] = True
    return PatternMatches(list(roots), np.array([root.id - 1 for root in roots.values()]), owns)


def _entities(scene: Scene, glob: str) -> list[Entity]:
    """Return the entities that one glob matches.

    Distractors match only a glob that starts with `distractor`, and the name of an object or a robot does not
    match the background by its class. So neither distractors nor furniture change what a clause means.
    """
    fields = {"name", "class", "role"}
    if prefix := PREFIX.match(glob):
        fields = {prefix[1]}
        glob = glob[prefix.end() :]
    names_foreground = not prefix and any(e.name == glob and e.role != "background" for e in scene.entities)
    found = []
    for entity in scene.entities:
        if entity.distractor and not glob.startswith("distractor"):
            continue
        words = {"name": entity.name, "class": entity.category, "role": entity.role}
        own_fields = fields - {"class"} if names_foreground and entity.role == "background" else fields
        if any(words[field] == glob or fnmatchcase(words[field], glob) for field in own_fields):
            found.append(entity)
    return found
