"""Safe writing of output files. Every command writes into its folders through this package.

A command deletes or replaces only the files that its manifest proves it wrote. Any other file survives, or
the command refuses and names it.
"""

from simstrata.outputs.folder import OutputFolder, adopt, output_file
from simstrata.outputs.manifest import HIDDEN, Manifest
from simstrata.outputs.proofs import COPIES
from simstrata.outputs.replacement import Replacement

__all__ = ["COPIES", "HIDDEN", "Manifest", "OutputFolder", "Replacement", "adopt", "output_file"]
