"""The built-in enrichments. A module offers its class as `ENRICHMENT`."""
