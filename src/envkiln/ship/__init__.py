"""Takes built images to where they run."""
