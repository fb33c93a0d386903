"""Answers that the HTTP client and the routes share. Nothing here may import numpy or pyarrow."""
