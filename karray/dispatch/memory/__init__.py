"""Write hazards, and memory that NumPy, other libraries or a child process can reach."""
