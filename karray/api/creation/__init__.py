"""Functions that make arrays: from data, from a value, or from positions."""

from karray.api.base import pickles

_unpickle = pickles._unpickle_array
"""The name by which pickles from 0.1.0 ask for it."""
