"""The `database_url` setting. It may hold a password, so no error quotes it."""

from urllib.parse import urlsplit

_SCHEMES = ("sqlite", "postgresql", "postgres", "postgresql+psycopg")


def checked_url(url: str) -> str:
    scheme, _, rest = url.partition("://")
    if scheme not in _SCHEMES:
        raise ValueError("must start with sqlite:/// or postgresql://")
    if scheme == "sqlite":
        if not rest.startswith("/") or rest in ("/", "/:memory:"):
            raise ValueError("must name a file, as in sqlite:///pleat.db")
        return url
    try:
        parts = urlsplit(url)
        _ = parts.port
        # Otherwise a piece of the password is taken for the host, and the driver quotes that.
        readable = url.count("@") == parts.netloc.count("@") <= 1
    except ValueError:
        readable = False
    if not readable:
        raise ValueError(
            "must look like postgresql://user:password@host:5432/name, "
            "with any @ : / ? # in the password percent-encoded"
        )
    return url


def without_password(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme == "sqlite":
        return url
    user = f"{parts.username}:***@" if parts.password else f"{parts.username}@"
    host = parts.netloc.rpartition("@")[2]
    options = "?***" if parts.query else ""  # A password may be given there too.
    return f"{parts.scheme}://{user if parts.username else ''}{host}{parts.path}{options}"
