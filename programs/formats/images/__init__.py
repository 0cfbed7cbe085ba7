"""Pictures and edge files, as arrays of shape (height, width) with the top row first."""

from programs.formats.images.reader import read_edges, read_image
from programs.formats.images.writer import check_name, write_image

__all__ = ["check_name", "read_edges", "read_image", "write_image"]
