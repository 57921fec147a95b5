"""Users' own files, which `from` names.

Each is read as it stands, and then translated for a cell. Neither step uses the network or runs any of the file's code.
"""
