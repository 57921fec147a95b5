"""Finds what will fail on the cluster by reading an image's files, with no GPU and with nothing in it run.

evidence/ reads the layers, rules/ judge what was read, and auditor.py adds the fleet and the waivers.
"""
