"""Locks a user's own file although builds that it names are gone, changing its lines as little as possible."""
