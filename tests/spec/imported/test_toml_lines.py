import tomllib

from envkiln.spec.imported.projects.toml_lines import lines_of

# Each number is its own line.
TEXT = '''\
a . "b.c" = 1  # x = [ "
text = """ \\""" [x]
  # y = {"""""
raw = \'\'\'it's
\'\'\'
when = 1979-05-27 07:32:00.5-07:00
list = [  # ]
  8, [8, {"k\\u0041" = 8, 'l'.m = [
  9]}],

  1.5, "]", 11,
]
[[t]]
n = 14
[[t]]
[t.u]
n = 17
[[t.v]]
[[t.v]]
n = 20
[[t]]
[[t.v]]
n = 23'''


def numbers_in(value, path=()):
    if isinstance(value, int):
        yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from numbers_in(item, (*path, key))


def test_every_value_has_its_line():
    expected, lines = dict(numbers_in(tomllib.loads(TEXT))), lines_of(TEXT)
    assert len(expected) == 10
    assert {path: lines[path] for path in expected} == expected
