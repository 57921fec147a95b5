# The Debian packages of libraries that don't follow Debian's naming rule, which puts libfoo.so.1 in libfoo1.
libEGL.so.1: libegl1
libGL.so.1: libgl1
libGLU.so.1: libglu1-mesa
libasound.so.2: libasound2
libbz2.so.1: libbz2-1.0
libcrypto.so.3: libssl3
libgcc_s.so.1: libgcc-s1
libgio-2.0.so.0: libglib2.0-0
libglib-2.0.so.0: libglib2.0-0
libgmodule-2.0.so.0: libglib2.0-0
libgobject-2.0.so.0: libglib2.0-0
libgthread-2.0.so.0: libglib2.0-0
libmpi.so.40: libopenmpi3
libOpenCL.so.1: ocl-icd-libopencl1
libOSMesa.so.8: libosmesa6
libxml2.so.2: libxml2
libz.so.1: zlib1g
