"""The grasp annotator, a page for placing grasps by hand (`simstrata grasps annotate`)."""

from simstrata.web.annotator.session import open_annotator

__all__ = ["open_annotator"]
