# The tools that derive a project's version from git, and the version that each gives to an untagged commit.
# named:   a regular expression that finds the tool in pyproject.toml, setup.py or setup.cfg
# version: {tag} is the nearest tag's version, {next} the version after it, {distance} the number of commits since
- named: versioneer
  version: "{tag}+{distance}.g{commit:.7}"
- named: (poetry|uv)[-_]dynamic[-_]versioning|dunamai
  version: "{tag}.post{distance}.dev0+{commit:.7}"
- named: versioningit
  version: "{tag}.post{distance}+g{commit:.7}"
- named: setuptools[-_]git[-_]versioning
  version: "{tag}.post{distance}+git.{commit:.8}"
- named: \bpbr\b
  version: "{next}.dev{distance}"
- named: (?:setuptools|flit)[-_]scm|use_scm_version|hatch[-_]vcs|(?:source|from)\s*=\s*["']scm["']
  version: "{next}.dev{distance}+g{commit:.9}"
