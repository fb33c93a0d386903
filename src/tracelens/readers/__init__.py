"""Bytes to rows. A reader knows a file syntax, and leaves the meaning to the loaders."""
