"""OCI images: reading, writing, pushing and pulling them, and what is inside one."""
