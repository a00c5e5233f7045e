"""The functions that users call. They check arguments, then call NumPy or record the work."""

from karray import importing as _importing

# This completes the array class, whose methods are functions that need the class.
_importing.load_core("karray.api.ndarray.methods")
