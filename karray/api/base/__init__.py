"""The array classes, and the conversions between arrays, the graph's views and NumPy's values."""
