"""Shows a sandbox the owners and permissions that a container runtime would.

Without root a sandbox has one uid, and every file on disk is that uid's. So each file carries its real owner as a mark,
and seccomp hands the system calls that concern owners to a supervisor, which answers by the marks. That also works for
static programs, and needs nothing in the image.

The supervisor is a process of its own, so that a call never waits for the threads of a build. It starts with every
container, and therefore imports little. It imitates a runtime and confines nothing: that is bubblewrap's job.
"""
