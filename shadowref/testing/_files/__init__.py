"""Cases and results in files."""
