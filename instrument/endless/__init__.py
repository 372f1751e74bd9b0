"""What the source says about a repeated state, and the report of a run that never ends."""
