"""The model graph: its scopes, their layout, and what a profile or a dump says about its operators."""
