"""Tables derived at load time from what any loader gives."""
