"""Device work and the host code that launched it: what `idle`, `attribution`, `roofline` and their rules share."""
