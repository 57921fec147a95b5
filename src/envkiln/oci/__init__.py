"""Images as the OCI image specification lays them out."""
