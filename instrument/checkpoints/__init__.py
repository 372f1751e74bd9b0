"""The state at a barrier in a file, and runs that go on from one."""
