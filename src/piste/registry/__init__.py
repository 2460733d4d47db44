"""The schema registry: Iglu Server's API over SQLite or PostgreSQL, and the tools that use it."""
