# The Debian packages that each builder brings to a build. Python's builders get theirs only for code
# in a compiled language.
pip: &compilers [gcc, g++, make, libc6-dev]
editable: *compilers
package: *compilers
make: *compilers
script: *compilers
cmake: [gcc, g++, make, libc6-dev, cmake, pkgconf]
autotools: [gcc, g++, make, libc6-dev, autoconf, automake, libtool, pkgconf]
checkout: []
