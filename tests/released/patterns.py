"""Compares JSON with a recorded pattern.

An object may have more keys than its pattern. A list must be as long as its pattern, unless that ends in "<more>".
"<text>" and the like stand for any value of a type. All else must be equal.
"""

_TYPES = {"<text>": {str}, "<number>": {int, float}, "<boolean>": {bool}, "<object>": {dict}, "<list>": {list}}


def differences(pattern, found, path=""):
    if isinstance(pattern, dict) and isinstance(found, dict):
        missing = [f"{path}.{key} is missing" for key in pattern if key not in found]
        shared = [key for key in pattern if key in found]
        return missing + [line for key in shared for line in differences(pattern[key], found[key], f"{path}.{key}")]
    if isinstance(pattern, list) and isinstance(found, list):
        return _list_differences(pattern, found, path)
    if isinstance(pattern, str) and pattern in _TYPES:
        is_match = type(found) in _TYPES[pattern]
    else:
        is_match = pattern == "<anything>" or (type(found), found) == (type(pattern), pattern)
    return [] if is_match else [f"{path} is {found!r}, and was {pattern!r}"]


def _list_differences(pattern, found, path):
    if pattern[-1:] == ["<more>"]:
        lost = [wanted for wanted in pattern[:-1] if all(differences(wanted, item) for item in found)]
        return [f"{path} has nothing like {wanted!r}" for wanted in lost]
    if len(found) != len(pattern):
        return [f"{path} has {len(found)} items, and had {len(pattern)}"]
    return [line for index, item in enumerate(found) for line in differences(pattern[index], item, f"{path}[{index}]")]
