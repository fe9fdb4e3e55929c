"""A pure parser for each tool: text in, an `Answer` out."""
