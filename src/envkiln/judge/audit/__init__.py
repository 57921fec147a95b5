"""Finds what will fail on the cluster by reading an image's files. It needs no GPU, and runs nothing in the image.

evidence/ reads the layers, rules/ judge what was read, and auditor.py adds the fleet and the waivers.
"""
