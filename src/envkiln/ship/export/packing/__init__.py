"""Code that the export formats share."""
