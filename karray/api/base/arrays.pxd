# Nothing here needs a C type, but a compiled property takes half as long.
