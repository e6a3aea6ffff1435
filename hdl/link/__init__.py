"""The link between a core and its host, and an engine's way to its model in the flash."""
