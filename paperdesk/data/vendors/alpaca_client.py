"""Alpaca's keys, and alpaca-py clients that time out and never repeat a request by themselves."""

import os
import re
from typing import TYPE_CHECKING, Any, TypeVar

import requests

from paperdesk.data.vendors.network import timeout_seconds
from paperdesk.errors import InputError

if TYPE_CHECKING:
    from alpaca.common.rest import RESTClient

_Client = TypeVar("_Client", bound="RESTClient")


def key_variables(profile: str | None = None) -> tuple[str, str]:
    """The environment variables that hold a profile's key id and secret."""
    if profile and not re.fullmatch(r"[\w-]+", profile, re.ASCII):
        raise InputError("A profile's name takes only letters, digits, '_' and '-'. Choose another.")
    suffix = f"_{profile.upper().replace('-', '_')}" if profile else ""
    return f"APCA_API_KEY_ID{suffix}", f"APCA_API_SECRET_KEY{suffix}"


class _TimedSession(requests.Session):
    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        options["timeout"] = timeout_seconds()
        return super().send(request, **options)


def connect(kind: type[_Client], url: str, profile: str | None = None) -> _Client:
    """A client that returns plain JSON. Left alone, the SDK waits for ever and resends even orders."""
    variables = key_variables(profile)  # never the default keys as well, which are another account's
    key_id, secret = (os.environ.get(variable, "").strip() for variable in variables)
    # requests quotes a header that it cannot send, which would put the key in a log.
    if not all(re.fullmatch(r"[!-~]+", key) for key in (key_id, secret)):
        raise InputError(f"Alpaca's keys are missing or malformed. Set {' and '.join(variables)}.")
    options: dict[str, Any] = {"raw_data": True, "url_override": url}
    client = kind(api_key=key_id, secret_key=secret, **options)
    client._session, client._retry = _TimedSession(), 0  # the SDK has no public setting for either
    return client
