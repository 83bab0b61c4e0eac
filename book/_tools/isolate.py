"""Keep a test run or a chapter's kernel away from the network and from the user's cache.

``tests/conftest.py`` runs this file, and kernels run it through ``PYTHONSTARTUP``.
"""


def _isolate():
    import os
    import socket
    from pathlib import Path

    os.environ["XDG_CACHE_HOME"] = str(Path(__file__).resolve().parents[2] / "_build" / "cache")
    os.environ["no_proxy"] = "*"  # A proxy on loopback would be a way out.
    resolve = socket.getaddrinfo

    def resolve_loopback_only(host, *args, **kwargs):
        if host not in (None, "", "localhost", "127.0.0.1", "::1"):
            raise socket.gaierror(f"tests and chapters may not reach {host}")
        return resolve(host, *args, **kwargs)

    socket.getaddrinfo = resolve_loopback_only


_isolate()
