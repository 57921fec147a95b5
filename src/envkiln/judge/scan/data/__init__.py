"""OSV's advisories: fetched, indexed, and asked about versions."""
