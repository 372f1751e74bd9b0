"""What `graft.testing` offers: one call, or a small run, made from literals."""
