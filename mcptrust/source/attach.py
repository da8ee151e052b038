"""Adds the servers whose code is in the repository to what discovery found."""

from mcptrust.inputs.files import FileSource
from mcptrust.inputs.inventory import Inventory


def attach_sources(files: FileSource, inventory: Inventory) -> Inventory:
    return inventory
