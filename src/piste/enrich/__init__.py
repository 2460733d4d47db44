"""Turns collector payloads into enriched events and bad rows."""
