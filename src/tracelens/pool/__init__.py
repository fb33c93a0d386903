"""Finds runs, watches them, schedules their loads and keeps the open ones."""
