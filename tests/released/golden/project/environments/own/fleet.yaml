# Its only runtime reads zstd.
nodes:
  cpu: {instance: m6i.4xlarge, runtime: docker 24}
