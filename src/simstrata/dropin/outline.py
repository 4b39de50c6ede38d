"""The entities and links of a model, and which link each geom of an `MjvScene` belongs to."""

from collections.abc import Mapping, Sequence

import mujoco
import numpy as np

from simstrata.dropin.entities import body_name, entity_parts, entity_role, infer_identities, link_name
from simstrata.geometry.poses import Array
from simstrata.scene import Entity, Link, Role, Scene

DECORATIONS = "decorations"
"""The background entity of whatever belongs to no body, such as an arrow that a user adds."""


class Outline:
    """A model's entities and links, as `Recorder` finds them."""

    def __init__(
        self, model: mujoco.MjModel, entities: Mapping[str, Sequence[str]], roles: Mapping[str, Role]
    ) -> None:
        found: list[Entity] = []
        links: dict[str, Link] = {}

        def add_entity(name: str, role: Role, category: str | None) -> None:
            fields = {"id": len(found) + 1, "name": name, "class": category or name, "role": role}
            found.append(Entity.model_validate(fields))

        def add_link(own: str) -> int:
            name = link_name(found[-1].name, own, links)
            links[name] = Link(id=len(links) + 1, name=name, entity=found[-1].name)
            return len(links)

        bodies = np.zeros(model.nbody, dtype=np.uint16)
        geoms = np.zeros(model.ngeom, dtype=np.uint16)
        for parts in entity_parts(model, infer_identities(model, entities, roles, {})):
            add_entity(str(parts.identity.name), entity_role(model, parts), parts.identity.category)
            bodies[parts.bodies] = [add_link(body_name(model, body)) for body in parts.bodies]
            for geom in parts.geoms:
                is_first = not parts.bodies and geom == parts.geoms[0]
                geoms[geom] = add_link(
                    found[-1].name if is_first else model.geom(geom).name or f"geom_{geom}"
                )
        name = DECORATIONS
        while any(entity.name == name for entity in found):
            name += "_"
        add_entity(name, "background", None)
        self._other = bodies[0] = add_link(name)
        self.scene = Scene(entities=tuple(found), links=tuple(links.values()), shapes=())
        """The entities and links, with no shapes."""

        # A tendon, skin or flex goes with the first body that carries it.
        sites = bodies[model.site_bodyid]
        ends = model.tendon_adr
        is_spatial = model.wrap_type[ends] == int(mujoco.mjtWrap.mjWRAP_SITE)
        self._links = {
            int(mujoco.mjtObj.mjOBJ_GEOM): np.where(geoms > 0, geoms, bodies[model.geom_bodyid]),
            int(mujoco.mjtObj.mjOBJ_SITE): sites,
            int(mujoco.mjtObj.mjOBJ_TENDON): np.append(sites, self._other)[
                np.where(is_spatial, model.wrap_objid[ends], -1)
            ],
            int(mujoco.mjtObj.mjOBJ_SKIN): bodies[model.skin_bonebodyid[model.skin_boneadr]],
            int(mujoco.mjtObj.mjOBJ_FLEX): bodies[[_flex_body(model, flex) for flex in range(model.nflex)]],
        }

    def links_of(self, geoms: Array) -> Array:
        """Return the link id of each row of `read_geoms`."""
        links = np.full(len(geoms), self._other, dtype=np.uint16)
        for kind, table in self._links.items():
            chosen = (geoms["objtype"] == kind) & (geoms["objid"] >= 0) & (geoms["objid"] < len(table))
            links[chosen] = table[geoms["objid"][chosen]]
        return links


def _flex_body(model: mujoco.MjModel, flex: int) -> int:
    vertices = model.flex_vertbodyid[model.flex_vertadr[flex] :][: model.flex_vertnum[flex]]
    nodes = model.flex_nodebodyid[max(model.flex_nodeadr[flex], 0) :][: model.flex_nodenum[flex]]
    return next((int(body) for body in (*vertices, *nodes) if body > 0), 0)
