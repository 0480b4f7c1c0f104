"""Running jobs: their memory, their order and their threads."""
