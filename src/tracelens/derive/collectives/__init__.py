"""The collectives of every format, and the transfers that they made."""
