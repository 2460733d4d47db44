"""What the collector and the registry share as servers. Only `server` imports aiohttp."""
