"""How near the work comes to what the device can do."""
