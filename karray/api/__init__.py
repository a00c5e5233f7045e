"""What users call. Checks arguments, then takes the short path to NumPy or records the work."""

# The array class and the functions that are its methods need each other; the class loads first.
from karray.api import arrays as arrays

# isort: split
from karray.api import methods as methods
