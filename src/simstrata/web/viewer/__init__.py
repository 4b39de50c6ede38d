"""`simstrata view`: the page that plays a dataset's episodes."""

from simstrata.web.viewer.tabs import open_viewer

__all__ = ["open_viewer"]
