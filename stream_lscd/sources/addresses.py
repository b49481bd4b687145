"""Parsing of queue and feed URLs, and redaction of their credentials."""

import re
from urllib.parse import parse_qsl, unquote, unquote_plus

from stream_lscd.domain.errors import SourceError

_URL = re.compile(r"([A-Za-z][\w+.-]+)://(.*)", re.DOTALL)
_HOST = r"([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?"
_SECRET_PARAMETER = re.compile(
    "key(?!word)|token|secret|pass|pwd|auth(?!or(?!i[sz]))|sig|credential|session", re.IGNORECASE
)
_REDACTED = "***"


def is_source_url(text: object) -> bool:
    return isinstance(text, str) and _URL.match(text) is not None


class Address:
    """A parsed URL. `base_url` has no userinfo or query; `name` adds the query, with secrets redacted."""

    def __init__(self, url: str) -> None:
        scheme, _, remainder = url.partition("://")
        self.scheme = scheme.lower()
        # A queue password may contain any character, whereas an HTTP URL may have an @ in its path.
        is_http = self.scheme in ("http", "https")
        authority = re.split("[/?#]", remainder)[0] if is_http else remainder
        userinfo, at_sign, _ = authority.rpartition("@")
        remainder = remainder.removeprefix(userinfo + at_sign).partition("#")[0]
        self.user, _, self.password = map(unquote, userinfo.partition(":"))
        location, _, query = remainder.partition("?")
        self.hosts, _, self.path = location.partition("/")
        # An @ in the query, or a slash in an HTTP password, would put part of a secret in `hosts`.
        is_ambiguous = re.match(r"[^/]*:\d*/[^/]*[^/]@", remainder) if is_http else re.search(r"\?.*=", userinfo)
        if is_ambiguous or not re.fullmatch(f"{_HOST}(,{_HOST})*", self.hosts):
            raise SourceError(
                f"The {self.scheme}:// URL has no valid host and port. "
                "In a password or a query parameter, write / as %2F and @ as %40."
            )
        self.options = dict(parse_qsl(query))
        self.base_url = f"{self.scheme}://{location}"
        self.request_url = f"{self.base_url}?{query}" if query else self.base_url

        self._secrets = [userinfo, self.password or self.user]
        parameters = []
        for name, equals, value in (pair.partition("=") for pair in query.split("&") if pair):
            if is_secret := bool(_SECRET_PARAMETER.search(name)):
                self._secrets += [value, unquote_plus(value)]
            parameters.append(name + equals + (_REDACTED if is_secret else value))
        self.name = f"{self.base_url}?{'&'.join(parameters)}" if parameters else self.base_url

    def redact_secrets(self, message: object) -> str:
        """Remove the credentials from a client library's `message`, which may quote the URL."""
        text = str(message)
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            text = text.replace(secret, _REDACTED)
        return text
