"""Everything worth running on a real GPU. See docs/gpu.md."""
