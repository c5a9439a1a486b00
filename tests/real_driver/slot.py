"""A PCI slot of the virtual machine, for a card that has a GPU's identity and no GPU behind it.

QEMU's x-pci-proxy-dev hands every access to a socket. The answers make the real kernel enumerate
the card and offer it to real drivers.
"""

import socket
import struct
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field

NVIDIA, CONTROLLER_3D = 0x10DE, 0x0302
COMMAND, BAR0, INTERRUPT_LINE = 0x04, 0x10, 0x3C
# Offset in the configuration space: size. Registers, frame buffer, instance memory.
BARS = {BAR0: 16 << 20, BAR0 + 4: 64 << 20, BAR0 + 8: 32 << 20}

# QEMU's messages: a command and the length of what follows.
HEADER = struct.Struct("=i4xQ")
REPLY, CONFIG_WRITE, CONFIG_READ, BAR_WRITE, BAR_READ, RESET = 1, 2, 3, 4, 5, 7


@dataclass(frozen=True)
class Card:
    device_id: int
    registers: Mapping[int, int] = field(default_factory=dict)
    others: int = 0xFFFFFFFF  # What a read gives where no device answers.


TESLA_K80 = Card(0x102D)
SILENT_A100 = Card(0x20B0)
# NV_PMC_BOOT_0 and NV_PMC_BOOT_42 name the chip, GA100, which is all that the driver's probe asks.
HOLLOW_A100 = Card(0x20B0, {0x000: 0x170000A1, 0xA00: 0x170A1000}, others=0)


class Slot:
    def __init__(self, card: Card) -> None:
        self._socket, self.qemu_end = socket.socketpair()
        self._writable = bytearray(4096)
        struct.pack_into("<H", self._writable, COMMAND, 0x0547)
        self._writable[INTERRUPT_LINE] = 0xFF
        for offset, size in BARS.items():
            struct.pack_into("<I", self._writable, offset, 2**32 - size)
        self.insert(card)
        threading.Thread(target=self._serve, daemon=True).start()

    def insert(self, card: Card) -> None:
        """The kernel sees the new card at its next scan of the bus."""
        config = bytearray(len(self._writable))
        struct.pack_into("<HH4xBxH", config, 0, NVIDIA, card.device_id, 0xA1, CONTROLLER_3D)
        config[INTERRUPT_LINE + 1] = 1  # Pin A
        self._card, self._config = card, config

    def _serve(self) -> None:
        with self._socket, self._socket.makefile("rb") as messages:
            while header := messages.read(HEADER.size):
                command, length = HEADER.unpack(header)
                answer = self._answer(command, messages.read(length))
                if answer is not None:
                    self._socket.sendall(HEADER.pack(REPLY, 8) + struct.pack("=Q", answer))

    def _answer(self, command: int, body: bytes) -> int | None:
        if command in (CONFIG_READ, CONFIG_WRITE):
            offset, value, width = struct.unpack("=IIi", body)
            if command == CONFIG_READ:
                return int.from_bytes(self._config[offset : offset + width], "little")
            for at, byte in enumerate(value.to_bytes(4, "little")[:width], offset):
                mask = self._writable[at]
                self._config[at] = self._config[at] & ~mask | byte & mask
            return 0
        if command == BAR_READ:
            (address,) = struct.unpack_from("=Q", body)
            (start,) = struct.unpack_from("<I", self._config, BAR0)
            return self._card.registers.get(address - start, self._card.others)
        return 0 if command in (BAR_WRITE, RESET) else None
