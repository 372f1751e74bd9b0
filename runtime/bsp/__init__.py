"""The superstep engine for vertex programs."""
