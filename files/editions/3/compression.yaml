compression:
  # A cell that names no `compression` gets zstd if every node of its fleet states one of these runtimes, in this
  # version or a later one. `soci` is not among them, since it loads only gzip lazily. Neither is `kubernetes`, whose
  # version doesn't say which runtime it uses. GKE has only containerd since 1.24. podman and Apptainer read zstd in
  # earlier versions too, but these are the oldest that were tried.
  zstd_since: {docker: 23, containerd: 1.5, enroot: 4, gke: 1.24, podman: 4.3, apptainer: 1.4}

  # Each block is searched for distant repeats, of which CUDA's libraries have many. RFC 8878 asks every decoder to
  # handle a window of this size, and a build holds several blocks of each layer in memory.
  zstd_block_bytes: 8388608

  # A file of a wheel keeps its deflate stream only from this size on. Each kept stream is a gzip member of its own,
  # which adds 64 kB to a SOCI index, and the smaller files are many and quick to compress again.
  smallest_kept_stream: 512000
