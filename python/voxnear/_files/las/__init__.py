"""LAS and LAZ, a chunk of rows at a time."""
