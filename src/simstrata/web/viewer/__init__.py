"""The dataset viewer, a page that plays episodes (`simstrata view`)."""

from simstrata.web.viewer.session import open_viewer

__all__ = ["open_viewer"]
