"""The local cache, storage buckets, and the fetching of locked files into the cache."""
