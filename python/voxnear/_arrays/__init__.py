"""Array interchange: devices, streams, and the way of arrays into and out of a call."""
