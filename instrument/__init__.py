"""Makes a program debuggable, and launches it."""
