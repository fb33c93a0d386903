"""Whose time the device's time is."""
