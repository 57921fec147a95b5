# The image that provides /bin/micromamba, unless a build argument overrides it.
micromamba: mambaorg/micromamba:2

# What conda's activation scripts set, by a glob of NAME-VERSION-BUILD. A Dockerfile can't turn
# the output of a script into ENV, so these are written out.
activation:
  libblas-*_mkl: {MKL_INTERFACE_LAYER: "LP64,GNU"}
  libxml2-*: {XML_CATALOG_FILES: "file://$CONDA_PREFIX/etc/xml/catalog file:///etc/xml/catalog"}
