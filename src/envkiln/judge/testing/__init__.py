"""`envkiln test`: runs built images as ML platforms will, to find failures before they happen on the cluster."""
