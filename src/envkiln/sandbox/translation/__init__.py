"""Gives a command an image as its root file system, on hosts that allow neither namespaces nor mounts.

seccomp hands every system call that names a file or an address to a supervisor process. The supervisor finds the file
in the image, makes the call itself, and passes the result back. It stores written files as the kernel's overlay would,
so a layer has the same bytes as with namespaces.

The command never makes such a call itself, so it gains nothing by changing an argument after the supervisor has read
it. Landlock is a second line of defence. It lets the command read only the programs that it starts, and not the memory
or variables of other processes. It also confines the supervisor to the sandbox's own folders.

The supervisor starts with every command, and therefore imports little.
"""
