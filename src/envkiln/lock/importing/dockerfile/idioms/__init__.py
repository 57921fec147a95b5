"""Each file here lifts one family of commands into locked inputs, and is found by its name. It defines:

LIFTERS: for a regular expression of programs, a function that takes a `Lifting` and returns whether the command is
    lifted. It may also raise `NotLiftable`. What it has changed by then is forgotten, since the Dockerfile is
    read again.
READS_STEPS (optional): its functions also see the commands that must stay steps, to learn from them.
"""
