# The Debian packages that each builder brings to a build. pip gets its own only for code in a
# compiled language.
pip: [gcc, g++, make, libc6-dev]
make: [gcc, g++, make, libc6-dev]
script: [gcc, g++, make, libc6-dev]
cmake: [gcc, g++, make, libc6-dev, cmake, pkgconf]
autotools: [gcc, g++, make, libc6-dev, autoconf, automake, libtool, pkgconf]
