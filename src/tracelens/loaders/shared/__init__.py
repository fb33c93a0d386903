"""Parsing that the output of several vendors needs. It imports none of their loaders."""
