"""The cache, buckets, and fetching locked files into the cache."""
