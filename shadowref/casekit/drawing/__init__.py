"""Drawing arguments: shapes, elements, layouts, windows and indices."""
