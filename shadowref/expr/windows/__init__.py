"""Windows: each element comes from a small region that slides over the source."""
