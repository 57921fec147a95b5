"""Each module here turns one family of RUN commands into locked inputs ("lifts" them), and is loaded automatically.

A module defines:

LIFTERS: a mapping from a regular expression for program names to a function. The function takes a `Lifting` and
    returns whether it lifted the command. It may also raise `NotLiftable`, and need not undo its changes to the
    draft, since the Dockerfile is then read again.
READS_STEPS (optional): if set, the functions are also called for commands that must stay steps, to record facts.
"""
