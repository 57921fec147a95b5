compression:
  # A cell that doesn't set `compression` gets zstd if every node type of its fleet states one of these runtimes, in
  # this version or later. `soci` is not listed, because it can load only gzip layers lazily. `kubernetes` is not
  # listed, because its version doesn't say which runtime it uses. GKE has used only containerd since 1.24. Earlier
  # versions of podman and Apptainer also read zstd, but these are the oldest that were tested.
  zstd_since: {docker: 23, containerd: 1.5, enroot: 4, gke: 1.24, podman: 4.3, apptainer: 1.4}

  # zstd searches each block for long-range repeats, which are common in CUDA's libraries. The block is no larger
  # because RFC 8878 only asks decoders to support a window of this size, and because a build keeps several blocks of
  # each layer in memory.
  zstd_block_bytes: 8388608

  # A file in a wheel reuses its existing deflate stream only if it has at least this many bytes. Each reused stream
  # becomes a separate gzip member, which adds 64 kB to a SOCI index. Smaller files are numerous, and quick to compress
  # again.
  smallest_kept_stream: 512000
