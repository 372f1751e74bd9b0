"""Makes a recorded call, or a recorded run, again. The other answers build on this."""
