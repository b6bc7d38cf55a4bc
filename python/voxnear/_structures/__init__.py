"""The three structures: grids, the neighbour index and the hash map."""
