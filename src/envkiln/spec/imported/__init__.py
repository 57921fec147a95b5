"""Reads the files of other package managers that `from` names, such as requirements.txt or uv.lock.

Each file is first parsed and then translated for a cell. Neither step uses the network or runs the project's code.
"""
