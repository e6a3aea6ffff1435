"""A model as one C99 file and a header."""

from .source import DEFAULT_NAME, c_files, write_arduino, write_c

__all__ = ["DEFAULT_NAME", "c_files", "write_arduino", "write_c"]
