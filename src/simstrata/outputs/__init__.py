"""The one way in which commands write into a folder.

A command deletes or replaces only the files that its manifest proves it wrote. Any other file survives, or
the command refuses and names it.
"""

from simstrata.outputs.folder import OutputFolder, adopt, output_file
from simstrata.outputs.manifest import HIDDEN, Manifest
from simstrata.outputs.proofs import COPIES
from simstrata.outputs.replacement import Replacement

__all__ = ["COPIES", "HIDDEN", "Manifest", "OutputFolder", "Replacement", "adopt", "output_file"]
