"""Shows a command an image as its root, where neither namespaces nor mounts are allowed.

seccomp hands every system call that names a file or an address to a supervisor. That process finds the file in the
image, makes the call itself, and passes the result back. It keeps what is written as the kernel's overlay would, so a
layer has the bytes that it has with namespaces.

The command never makes such a call itself, so changing an argument after it was read gains it nothing. Landlock stands
behind that. It lets the command read only the programs that it starts, and keeps it from the memory and the variables
of other processes. It also confines the supervisor to the sandbox's own folders.

The supervisor starts with every command, and therefore imports little.
"""
