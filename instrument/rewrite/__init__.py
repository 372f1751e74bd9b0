"""Source rewriting with libcst."""
