"""The commands that turn one point cloud into another.

Each has `compute`, which knows nothing of files; `summarize`, for its report; and `draw`.
Its `run` puts those between the reading and the writing, which are a `Job`'s.
"""
