"""Iglu Server's routes, a module for each group."""
