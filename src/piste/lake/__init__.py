"""The Delta tables: what goes into them, how it is written, and how to query them."""
