"""Emulates, in a sandbox, the file owners and permissions that a container runtime would show.

Without root a sandbox has one uid, which owns every file on disk. So each file stores its real owner in an extended
attribute, called its mark. seccomp hands the system calls that involve owners to a supervisor, which answers them from
the marks. This also works for static programs, and needs nothing in the image.

The supervisor is a separate process, so that a call never waits for the build's threads. It starts with every
container, and therefore imports little. It only emulates a runtime: confinement is bubblewrap's job.
"""
