"""Solves pip's requirements.

uv does the search, and sees only an index that envkiln serves on loopback. So this package decides which files count,
what conda provides and which CUDA a wheel is for. uv gets no credentials and runs no package's code.
"""
