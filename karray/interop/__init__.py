"""Other libraries, and the runner of unedited scripts."""
