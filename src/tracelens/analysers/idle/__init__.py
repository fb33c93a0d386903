"""Why the device waited."""
