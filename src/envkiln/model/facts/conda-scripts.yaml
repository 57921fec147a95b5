# conda packages whose link and activation scripts need a shell and none of the environment's files.
# While all scripts of an image are of this kind, a build never unpacks the image to run them.
self_contained:
  [cudatoolkit, cudnn, libcudnn, glib, libglib, libblas, libxml2, libxml2-16, mkl, openmpi, ucx, libarrow]
