cmake -S . -B /build/tmp/build -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$PREFIX" \
  -DCMAKE_INSTALL_LIBDIR=lib "$@"
cmake --build /build/tmp/build
cmake --install /build/tmp/build --strip
