"""The planner builds this node, after ``grad`` has done its work."""

NO_GRADIENT = "That of the product and of dequantize serves."
