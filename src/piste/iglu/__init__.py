"""Finds schemas, and validates self-describing JSON against them."""
