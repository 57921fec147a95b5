"""The services that host the user's repository. Each file is one, found by its name.

It defines `MARK`, a variable that the service sets in its CI jobs; `forge()`, which reads the job's variables; and
`workflows(kit)`, which returns the files that `init --ci` writes.
"""
