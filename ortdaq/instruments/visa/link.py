"""One connection to an instrument: lines and binary blocks, in and out. It is the only user of pyvisa."""

import io
import select
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ortdaq.instruments.visa.settings import LinkSettings
from ortdaq.wires import limits
from ortdaq.wires.errors import InstrumentError, OrtdaqError, SettingError, suggestion

LINE_BYTES, BLOCK_BYTES = limits.REPLY_LINE_BYTES, limits.REPLY_BLOCK_BYTES
_TIMEOUT_CODE = -1073807339  # VI_ERROR_TMO
_CHECK = "check its power, its cable and the resource name"
_OPENING = threading.Lock()  # pyvisa makes its shared resource manager without one


class LinkError(InstrumentError):
    """The connection failed or timed out, and a reply may still be on its way."""


class Link:
    """After any error a link is good only for closing.

    Attributes:
        is_stream: True for a raw socket or a serial port, where nothing but its bytes marks the end of a message.
    """

    def __init__(self, settings: LinkSettings) -> None:
        self._settings, self._last = settings, ""
        self._end = settings.termination.encode()
        self._after_block = False
        self._visa = visa = _open(settings)
        try:
            with self._translated():
                self._socket = _raw_socket(visa)
                self.is_stream = visa.resource_class == "SOCKET" or visa.interface_type.name == "asrl"
                visa.timeout, visa.read_termination = round(settings.timeout_seconds * 1000), settings.termination[-1]
                _set_attributes(visa, settings.attributes)
                if self._socket:  # or each message that follows a write waits for a delayed acknowledgement
                    self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if not self.is_stream:  # on a socket whose peer has gone, pyvisa-py's clear never returns
                with suppress(Exception):  # not every interface has a device clear
                    visa.clear()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with suppress(Exception):  # a device that has gone cannot be told
            self._visa.close()

    def send(self, text: str) -> None:
        self._last = text
        with self._translated():
            self._visa.write_raw(text.encode("ascii") + self._end)

    def line(self) -> str:
        raw = self._raw_line()
        if self._after_block and not raw.strip():  # the termination that some instruments put after a block
            raw = self._raw_line()
        self._after_block = False
        return _text(raw)

    def block(self, is_stale: Callable[[str], bool], identity: str) -> bytes:
        """The payload of an IEEE 488.2 block. Termination is off meanwhile, which is many times faster."""
        if not self.is_stream:
            with self._unterminated():
                whole = io.BytesIO(self._visa.read_bytes(BLOCK_BYTES + 64, break_on_termchar=True).lstrip())
            if whole.read(1) != b"#":
                raise self._no_block(whole.getvalue())
            size = self._size(whole.read)
            payload = whole.read().removesuffix(b"\n") if size is None else whole.read(size)
            if size not in (None, len(payload)):
                raise LinkError(f'the reply to "{self._last}" ends after {len(payload)} of {size} bytes; {_CHECK}')
            return payload
        with self._translated():
            while (first := self._visa.read_bytes(1)) != b"#":
                if first not in b"\r\n" and not is_stale(_text(rest := first + self._raw_line())):
                    raise self._no_block(rest)
            size = self._size(self._visa.read_bytes)
        self._after_block = size is not None
        if size is None:
            return self._up_to(identity)
        with self._unterminated():
            return bytes(self._visa.read_bytes(size))

    def _size(self, read: Callable[[int], bytes]) -> int | None:
        """None for a block of indefinite length."""
        width = read(1)
        if width == b"0":
            return None
        digits = read(int(width)) if width.isdigit() else b""
        if not digits.isdigit():
            raise self._no_block(b"#" + width + digits)
        if int(digits) > BLOCK_BYTES:
            raise self._too_long(BLOCK_BYTES)
        return int(digits)

    def _up_to(self, identity: str) -> bytes:
        """Any byte of an indefinite block may be a line feed, so the reply to a second query marks its end."""
        if not identity:
            raise InstrumentError(f'the reply to "{self._last}" states no length; its end needs an identity_query')
        with self._translated():
            self._visa.write_raw(self._settings.identity_query.encode("ascii") + self._end)
        received = bytearray()
        while _text(raw := self._raw_line()) != identity:
            received += raw
            if len(received) > BLOCK_BYTES:
                raise self._too_long(BLOCK_BYTES)
        return bytes(received.removesuffix(self._end))

    def _raw_line(self) -> bytes:
        with self._translated():
            raw: bytes = self._visa.read_bytes(LINE_BYTES + 1, break_on_termchar=True)
        if len(raw) > LINE_BYTES:
            raise self._too_long(LINE_BYTES)
        return raw

    def _no_block(self, start: bytes) -> InstrumentError:
        return InstrumentError(
            f'the reply to "{self._last}" starts {start[:40]!r}, and is no binary block; set a binary data format'
        )

    def _too_long(self, limit: int) -> InstrumentError:
        return InstrumentError(f'the reply to "{self._last}" is over {limit >> 20} MiB; ask for fewer points at once')

    @contextmanager
    def _unterminated(self) -> Iterator[None]:
        with self._translated():
            self._visa.read_termination = None
            yield
            self._visa.read_termination = self._settings.termination[-1]

    @contextmanager
    def _translated(self) -> Iterator[None]:
        """Beside VISA's own errors, pyvisa-py lets through those of sockets, RPC, USB and serial ports."""
        try:
            yield
        except OrtdaqError:
            raise
        except Exception as error:
            name, at = f'"{self._settings.resource}"', f' at "{self._last}"' if self._last else ""
            if getattr(error, "error_code", None) != _TIMEOUT_CODE:
                raise LinkError(f"the connection to {name} failed{at} ({error}); {_CHECK}") from error
            if self._has_hung_up():
                raise LinkError(f"{name} hung up{at}; {_CHECK}") from error
            raise LinkError(
                f"{name} timed out after {self._settings.timeout_seconds:g} s{at}; "
                "check the command, the termination and the cable, or raise timeout_seconds"
            ) from error

    def _has_hung_up(self) -> bool:
        """pyvisa-py reports a closed socket as a timeout."""
        peer = self._socket
        try:
            return bool(peer and select.select([peer], [], [], 0)[0] and not peer.recv(1, socket.MSG_PEEK))
        except OSError:
            return True


def _open(settings: LinkSettings) -> Any:
    import pyvisa

    try:
        with _OPENING:
            manager = pyvisa.ResourceManager(settings.library)  # shared by the whole process, so never closed
    except Exception as error:
        raise InstrumentError(
            f'the VISA library "{settings.library}" cannot be loaded ({error}); install it, or set library = "@py"'
        ) from error
    try:
        visa = manager.open_resource(settings.resource, open_timeout=round(settings.timeout_seconds * 1000))
    except Exception as error:
        raise LinkError(f'"{settings.resource}" cannot be opened ({str(error).strip()}); {_CHECK}') from error
    if not isinstance(visa, pyvisa.resources.MessageBasedResource):
        visa.close()
        raise InstrumentError(f'"{settings.resource}" takes no messages; name an INSTR or SOCKET resource')
    return visa


def _set_attributes(visa: Any, attributes: dict[str, Any]) -> None:
    known = [name for name in dir(type(visa)) if name[0] != "_" and not callable(getattr(type(visa), name))]
    for name, value in attributes.items():
        if name not in known:
            raise SettingError(f'this kind of resource has no attribute "{name}"; {suggestion(name, known)}')
        try:
            setattr(visa, name, value)
        except Exception as error:
            raise SettingError(f'the attribute "{name}" cannot be {value!r} ({error}); see pyvisa\'s manual') from error


def _raw_socket(visa: Any) -> socket.socket | None:
    session = getattr(visa.visalib, "sessions", {}).get(visa.session)
    found = getattr(session, "interface", None)
    return found if isinstance(found, socket.socket) else None


def _text(raw: bytes) -> str:
    try:
        return raw.decode("utf-8").strip()
    except UnicodeDecodeError:
        return raw.decode("latin-1").strip()
