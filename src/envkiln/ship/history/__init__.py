"""Past releases, as the registry has them: listed, searched, rolled back and retired."""
