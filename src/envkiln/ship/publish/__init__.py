"""From built images to registries, and the record of what went where."""
