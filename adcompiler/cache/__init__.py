"""Generated modules on disk, each in a folder named after the hash of its text."""

from adcompiler.cache.modules import load
from adcompiler.cache.storage import Info, clear, info, store

__all__ = ["Info", "clear", "info", "load", "store"]
