"""Pins the models and the files with a `url`. No solver has a part in it."""
