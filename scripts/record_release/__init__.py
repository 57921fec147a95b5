"""Records what a release of envkiln does, for tests/released/ to hold later versions to."""
