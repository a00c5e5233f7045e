"""Reading and writing chosen elements: by subscripts, index arrays and masks."""
