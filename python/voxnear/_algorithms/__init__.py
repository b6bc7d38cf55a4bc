"""Algorithms over the structures."""
