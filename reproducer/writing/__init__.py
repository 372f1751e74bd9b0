"""Writing pytest files: Python code, literals, imports and templates."""
