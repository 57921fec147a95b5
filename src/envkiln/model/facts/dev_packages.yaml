# What the build of a Python project may be missing, and the Debian packages that provide it.
# apt:      all the packages that such a build needs. The first one contains the files below
# programs: programs that the build runs, such as pg_config
# modules:  modules that the build looks up with pkg-config, CMake or Meson
# headers:  headers that the build includes. A name that ends in a slash stands for a whole folder
# others:   alternative packages that contain the same files
- {apt: [libpq-dev], programs: [pg_config], modules: [libpq, PostgreSQL], headers: [libpq-fe.h, pg_config.h]}
- apt: [libcurl4-openssl-dev, libssl-dev]
  programs: [curl-config]
  modules: [libcurl, CURL]
  headers: [curl/]
  others: [libcurl4-gnutls-dev, libcurl4-nss-dev]
- apt: [default-libmysqlclient-dev]
  programs: [mysql_config]
  modules: [mysqlclient]
  headers: [mysql.h, mysql/]
  others: [libmariadb-dev-compat, libmysqlclient-dev, libmariadb-dev]
- {apt: [libmariadb-dev], programs: [mariadb_config], modules: [libmariadb, mariadb], headers: [mariadb/]}
- {apt: [libgdal-dev], programs: [gdal-config], modules: [gdal], headers: [gdal.h, cpl_port.h, cpl_conv.h]}
- {apt: [libgeos-dev], programs: [geos-config], modules: [geos], headers: [geos_c.h]}
- {apt: [libproj-dev, proj-bin], modules: [proj], headers: [proj.h, proj_api.h]}
- {apt: [libxslt1-dev], programs: [xslt-config], modules: [libxslt], headers: [libxslt/]}
- {apt: [libxml2-dev], programs: [xml2-config], modules: [libxml-2.0, LibXml2], headers: [libxml/]}
- {apt: [libxmlsec1-dev], programs: [xmlsec1-config], modules: [xmlsec1], headers: [xmlsec/]}
- {apt: [libkrb5-dev], programs: [krb5-config], modules: [krb5, krb5-gssapi], headers: [gssapi/, gssapi.h, krb5.h]}
- {apt: [libicu-dev], programs: [icu-config], modules: [icu-i18n, icu-uc], headers: [unicode/]}
- {apt: [libnetcdf-dev], programs: [nc-config], modules: [netcdf], headers: [netcdf.h]}
- {apt: [libhdf5-dev], modules: [hdf5], headers: [hdf5.h]}
- {apt: [libgsl-dev], programs: [gsl-config], modules: [gsl], headers: [gsl/]}
- {apt: [libsdl2-dev], programs: [sdl2-config], modules: [sdl2], headers: [SDL2/, SDL.h]}
- {apt: [libfreetype-dev], programs: [freetype-config], modules: [freetype2], headers: [ft2build.h]}
- {apt: [libcups2-dev], programs: [cups-config], headers: [cups/]}
- {apt: [libpcap-dev], programs: [pcap-config], modules: [libpcap], headers: [pcap.h, pcap/]}
- {apt: [libsnmp-dev], programs: [net-snmp-config], headers: [net-snmp/]}
- {apt: [libmecab-dev], programs: [mecab-config], headers: [mecab.h]}
- {apt: [libopenmpi-dev], programs: [mpicc, mpicxx], modules: [MPI], headers: [mpi.h], others: [libmpich-dev]}
- {apt: [libldap-dev, libsasl2-dev], modules: [ldap], headers: [lber.h, ldap.h], others: [libldap2-dev]}
- {apt: [libsasl2-dev], modules: [libsasl2], headers: [sasl/, sasl.h]}
- {apt: [portaudio19-dev], modules: [portaudio-2.0], headers: [portaudio.h]}
- {apt: [libasound2-dev], modules: [alsa], headers: [alsa/]}
- {apt: [libsndfile1-dev], modules: [sndfile], headers: [sndfile.h]}
- {apt: [libgraphviz-dev], modules: [libcgraph, libgvc], headers: [graphviz/]}
- {apt: [libcairo2-dev], modules: [cairo], headers: [cairo.h, cairo/]}
- {apt: [libpango1.0-dev], modules: [pango, pangocairo], headers: [pango/]}
- {apt: [libgirepository1.0-dev], modules: [gobject-introspection-1.0], headers: [girepository.h]}
- {apt: [libglib2.0-dev], modules: [glib-2.0, gobject-2.0, gio-2.0], headers: [glib.h]}
- {apt: [libdbus-1-dev, libglib2.0-dev], modules: [dbus-1], headers: [dbus/]}
- {apt: [libsystemd-dev], modules: [libsystemd, libsystemd-journal], headers: [systemd/]}
- {apt: [libvirt-dev], modules: [libvirt], headers: [libvirt/]}
- {apt: [libfuse-dev], modules: [fuse], headers: [fuse.h]}
- {apt: [libfuse3-dev], modules: [fuse3]}
- apt: [libavformat-dev, libavcodec-dev, libavdevice-dev, libavfilter-dev, libswscale-dev]
  modules: [libavformat, libavcodec, libavutil]
  headers: [libavformat/, libavcodec/, libavutil/]
- {apt: [libtesseract-dev, libleptonica-dev], modules: [tesseract, lept], headers: [tesseract/, leptonica/]}
- {apt: [libpoppler-cpp-dev], modules: [poppler-cpp], headers: [poppler/]}
- {apt: [libvips-dev], modules: [vips], headers: [vips/]}
- {apt: [unixodbc-dev], programs: [odbc_config], modules: [odbc], headers: [sql.h, sqlext.h]}
- {apt: [freetds-dev], headers: [sqlfront.h, sybdb.h]}
- {apt: [libsqlite3-dev], modules: [sqlite3], headers: [sqlite3.h]}
- {apt: [libmemcached-dev, zlib1g-dev], modules: [libmemcached], headers: [libmemcached/]}
- {apt: [librdkafka-dev], modules: [rdkafka], headers: [librdkafka/]}
- {apt: [libleveldb-dev], headers: [leveldb/]}
- {apt: [libzmq3-dev], modules: [libzmq], headers: [zmq.h]}
- {apt: [libssl-dev], modules: [openssl, libssl, libcrypto], headers: [openssl/]}
- {apt: [libgnutls28-dev], modules: [gnutls], headers: [gnutls/]}
- {apt: [libffi-dev], modules: [libffi], headers: [ffi.h]}
- {apt: [zlib1g-dev], modules: [zlib], headers: [zlib.h]}
- {apt: [libbz2-dev], modules: [BZip2], headers: [bzlib.h]}
- {apt: [liblzma-dev], modules: [liblzma], headers: [lzma.h]}
- {apt: [liblzo2-dev], modules: [lzo2], headers: [lzo/, lzo1.h]}
- {apt: [libsnappy-dev], headers: [snappy-c.h, snappy.h]}
- {apt: [libzstd-dev], modules: [libzstd], headers: [zstd.h]}
- {apt: [libjpeg-dev, zlib1g-dev], modules: [libjpeg, JPEG], headers: [jpeglib.h]}
- {apt: [libpng-dev], programs: [libpng-config], modules: [libpng, PNG], headers: [png.h]}
- {apt: [libyaml-dev], modules: [yaml-0.1], headers: [yaml.h]}
- {apt: [libgmp-dev], modules: [gmp], headers: [gmp.h, gmpxx.h]}
- {apt: [libmpc-dev], headers: [mpc.h, mpfr.h]}
- {apt: [libfftw3-dev], modules: [fftw3], headers: [fftw3.h]}
- {apt: [libopenblas-dev], modules: [openblas, BLAS, LAPACK], headers: [cblas.h]}
- {apt: [libsuitesparse-dev], headers: [cholmod.h, umfpack.h]}
- {apt: [libglpk-dev], headers: [glpk.h]}
- {apt: [libeigen3-dev], modules: [eigen3], headers: [eigen3/]}
- {apt: [libboost-dev], headers: [boost/]}
- {apt: [libsparsehash-dev], headers: [sparsehash/, google/dense_hash_map]}
- {apt: [libaio-dev], headers: [libaio.h]}
- {apt: [libnuma-dev], modules: [numa], headers: [numa.h]}
- {apt: [libcap-dev], modules: [libcap], headers: [sys/capability.h]}
- {apt: [libudev-dev], modules: [libudev], headers: [libudev.h]}
- {apt: [libusb-1.0-0-dev], modules: [libusb-1.0], headers: [libusb.h, libusb-1.0/]}
- {apt: [libhunspell-dev], modules: [hunspell], headers: [hunspell.hxx, hunspell/]}
- {apt: [libosmesa6-dev], modules: [osmesa], headers: [GL/osmesa.h]}
- {apt: [libglew-dev], modules: [glew], headers: [GL/glew.h]}
- {apt: [libegl-dev], modules: [egl], headers: [EGL/]}
- {apt: [libgl-dev], modules: [gl, OpenGL], headers: [GL/gl.h, GL/glx.h]}
- {apt: [libx11-dev], modules: [x11], headers: [X11/Xlib.h, X11/X.h]}
- {apt: [swig], programs: [swig]}
- {apt: [cmake], programs: [cmake]}
- {apt: [gfortran], programs: [gfortran]}
- {apt: [flex], programs: [flex]}
- {apt: [bison], programs: [bison]}
- {apt: [protobuf-compiler, libprotobuf-dev], programs: [protoc]}
