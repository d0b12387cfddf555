"""What a cluster's address looks like, and whether Ray answers there."""

import os
import re
import socket

from ohlcv.errors import InputError

SECONDS_TO_ANSWER = 4

_ADDRESS = re.compile(r"(?:([\w-]{1,63}(?:\.[\w-]{1,63})*)|\[([\da-fA-F:]+)\]):(\d{1,5})", re.ASCII)
# Ray's head speaks HTTP/2, where a greeting and a frame of settings get a frame of settings back.
_SETTINGS = b"\x04"
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes(3) + _SETTINGS + bytes(5)


def split_address(address: object) -> tuple[str, int]:
    parts = _ADDRESS.fullmatch(address) if isinstance(address, str) else None
    if not parts or not 0 < int(parts[3]) < 2**16:
        raise InputError(
            "cluster must be the HOST:PORT of a Ray cluster's head, such as 10.0.0.5:6379, but "
            f"it is {address!r}."
        )
    return parts[1] or parts[2], int(parts[3])


def knock(address: str) -> tuple[str, int]:
    """The head's IP address and port, if it answers. Ray itself would go on trying for minutes."""
    try:
        with socket.create_connection(split_address(address), SECONDS_TO_ANSWER) as line:
            host, port = line.getpeername()[:2]
            if os.environ.get("RAY_USE_TLS", "").lower() in ("1", "true"):
                return host, port
            line.sendall(_GREETING)
            with line.makefile("rb") as answer:
                if answer.read(4)[3:] == _SETTINGS:
                    return host, port
        cause = "something else is listening there"
    except OSError as error:
        cause = error.strerror or str(error)
    raise InputError(
        f"No Ray cluster answers at {address}: {cause}. Give the address that `ray start --head` "
        "printed, or leave out --cluster to work on this machine."
    )
