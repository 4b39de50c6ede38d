"""Sites for mobile robots: generated buildings, the user's scenes, and their occupancy maps."""

from simstrata.world.sites.site import Piece, Site

__all__ = ["Piece", "Site"]
