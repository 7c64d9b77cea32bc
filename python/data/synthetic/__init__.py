"""Generated data, for trying things out without a download."""
