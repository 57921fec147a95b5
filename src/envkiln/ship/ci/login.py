"""Stores a registry's login, for jobs that have no `docker login`."""

from envkiln.base.errors import InputError
from envkiln.base.process import output_of
from envkiln.base.secrets import hide
from envkiln.ship.publish.names import parse_registry_prefix
from envkiln.store.cache import Cache
from envkiln.tools import tool


def log_in(registry: str, user: str, password: str, cache: Cache) -> str:
    """Store the login and return the registry's host.

    The password is not checked, so a wrong one fails on first use.
    """
    host = parse_registry_prefix(registry).host
    hide(password := password.strip("\r\n"))
    if not (user and password):
        hint = "set the job's secrets; pipe the password in, and give the user with --username"
        raise InputError(f"the {'password' if user else 'user name'} for {host} is empty", hint=hint)
    with cache.in_use():
        command = ["auth", "login", host, f"--username={user}", "--password-stdin"]
        output_of([tool("crane", cache), *command], reads=password, hint="set DOCKER_CONFIG to a folder of your own")
    return host
