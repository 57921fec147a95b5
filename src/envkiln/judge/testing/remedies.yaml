# The facts with which `test` suggests a matrix line for a missing module or program.

# The requirement that supplies a module, where that is not the module's own name.
modules:
  attr: attrs
  Bio: biopython
  bs4: beautifulsoup4
  cairo: pycairo
  Crypto: pycryptodome
  cv2: opencv-python-headless
  dateutil: python-dateutil
  docx: python-docx
  dotenv: python-dotenv
  faiss: faiss-cpu
  ffmpeg: ffmpeg-python
  fitz: pymupdf
  git: gitpython
  google.protobuf: protobuf
  grpc: grpcio
  hydra: hydra-core
  jwt: pyjwt
  magic: python-magic
  mpl_toolkits: matplotlib
  multipart: python-multipart
  OpenGL: pyopengl
  OpenSSL: pyopenssl
  past: future
  PIL: pillow
  pkg_resources: setuptools<81
  pkg_resources.packaging: setuptools<70
  pptx: python-pptx
  psycopg2: psycopg2-binary
  pywt: pywavelets
  serial: pyserial
  skimage: scikit-image
  sklearn: scikit-learn
  tree: dm-tree
  umap: umap-learn
  yaml: pyyaml
  zmq: pyzmq

# The last Python that has these modules, and these names in its modules.
dropped_after:
  "3.8": [fractions.gcd, base64.decodestring, base64.encodestring]
  "3.9":
    - collections.Callable
    - collections.Hashable
    - collections.Iterable
    - collections.Iterator
    - collections.Mapping
    - collections.MutableMapping
    - collections.MutableSequence
    - collections.MutableSet
    - collections.Sequence
    - collections.Set
    - collections.Sized
    - formatter
    - parser
  "3.10": [asyncio.coroutine, binhex, inspect.formatargspec, inspect.getargspec]
  "3.11": [asynchat, asyncore, configparser.SafeConfigParser, distutils, imp, pkgutil.ImpImporter, smtpd, ssl.wrap_socket]
  "3.12": [aifc, audioop, cgi, cgitb, chunk, crypt, imghdr, lib2to3, mailcap, nntplib, pipes, sndhdr, sunau, telnetlib, uu, xdrlib]
  "3.13": [ast.Bytes, ast.NameConstant, ast.Num, ast.Str, pkgutil.find_loader, pkgutil.get_loader]

# Debian's packages for the programs that needs.yaml doesn't name.
programs:
  c++: g++
  cc: gcc
  curl: curl
  ffprobe: ffmpeg
  gcc: gcc
  latex: texlive-latex-base
  make: make
  pdfinfo: poppler-utils
  ps: procps
  ssh: openssh-client
  unzip: unzip
  wget: wget
