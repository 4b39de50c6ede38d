"""`simstrata grasps annotate`: the page on which a person places grasps."""

from simstrata.web.annotator.session import open_annotator

__all__ = ["open_annotator"]
