# The releases of libraries whose output goes into images. pyproject.toml allows no others, and a build refuses them.
# Allow another release only once the tests under tests/released/ pass with it.
- deflate==0.9.0 # compresses gzip layers
- zstandard==0.26.0 # compresses zstd layers
- installer==1.1.0 # writes entry-point scripts and RECORD
- packaging>=26.3,<=26.4 # spells the requirements in the image's copy of its spec
- hpccm==26.5.0 # writes the steps and variables of `blocks`
- pathspec==1.1.1 # decides what .gitignore and .dockerignore leave out
- py-rattler==0.30.0 # gives the channels' public addresses in conda's records
