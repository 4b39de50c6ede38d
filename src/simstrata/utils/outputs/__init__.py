"""Safe writing of output files. Every command writes into its folders through this package.

A command deletes or replaces only the files that its manifest proves it wrote. Any other file survives, or
the command refuses and names it.
"""

from simstrata.utils.outputs.folder import OutputFolder, adopt, output_file
from simstrata.utils.outputs.manifest import MANIFEST_FOLDER, Manifest
from simstrata.utils.outputs.overwrite_checks import BACKUP_FOLDER
from simstrata.utils.outputs.replacement import Replacement

__all__ = [
    "BACKUP_FOLDER",
    "MANIFEST_FOLDER",
    "Manifest",
    "OutputFolder",
    "Replacement",
    "adopt",
    "output_file",
]
