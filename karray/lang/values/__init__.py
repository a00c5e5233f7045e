"""The symbolic values that a kernel is traced on, and the branches and loops over them."""
