"""The types, tables and rules that every layer shares."""
