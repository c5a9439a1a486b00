"""Write the smallest ELF files that ldconfig, dlopen, depmod and modinfo accept."""

import struct

MAGIC = b"\x7fELF\2\1\1"  # 64 bits, little-endian
MACHINES = {"amd64": 62, "arm64": 183}
HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
SECTION = struct.Struct("<IIQQQQIIQQ")
ET_REL, ET_DYN = 1, 3
PT_LOAD, PT_DYNAMIC, PT_GNU_STACK, READ_WRITE = 1, 2, 0x6474E551, 6
SHT_PROGBITS, SHT_STRTAB, SHT_DYNAMIC = 1, 3, 6
DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT, DT_SONAME = 4, 5, 6, 10, 11, 14


def shared_object(soname: str, version: str, architecture: str) -> bytes:
    """The version is there only so that two releases differ in content."""
    strings = f"\0{soname}\0.dynstr\0.dynamic\0{version}\0".encode()
    strings += bytes(-len(strings) % 8)
    null_symbol, empty_hash = bytes(24), struct.pack("<4I", 1, 1, 0, 0)

    strings_at = HEADER.size + 3 * SEGMENT.size
    symbols_at = strings_at + len(strings)
    hash_at = symbols_at + len(null_symbol)
    dynamic_at = hash_at + len(empty_hash)
    tags = {
        DT_SONAME: 1,
        DT_STRTAB: strings_at,
        DT_STRSZ: len(strings),
        DT_SYMTAB: symbols_at,
        DT_SYMENT: len(null_symbol),
        DT_HASH: hash_at,
        0: 0,
    }
    dynamic = b"".join(struct.pack("<QQ", *tag) for tag in tags.items())
    end = dynamic_at + len(dynamic)

    def segment(kind: int, start: int, size: int, alignment: int) -> bytes:
        return SEGMENT.pack(kind, READ_WRITE, start, start, start, size, size, alignment)

    def section(name: bytes, kind: int, start: int, size: int, link: int, entry: int) -> bytes:
        return SECTION.pack(strings.index(name), kind, 2, start, start, size, link, 0, 8, entry)

    identity = (MAGIC, ET_DYN, MACHINES[architecture], 1)
    tables = (0, HEADER.size, end, 0, HEADER.size, SEGMENT.size, 3, SECTION.size, 3, 1)
    return b"".join(
        [
            HEADER.pack(*identity, *tables),
            segment(PT_LOAD, 0, end, 0x10000),
            segment(PT_DYNAMIC, dynamic_at, len(dynamic), 8),
            segment(PT_GNU_STACK, 0, 0, 16),
            strings + null_symbol + empty_hash + dynamic,
            bytes(SECTION.size),
            section(b".dynstr", SHT_STRTAB, strings_at, len(strings), 0, 0),
            section(b".dynamic", SHT_DYNAMIC, dynamic_at, len(dynamic), 1, 16),
        ]
    )


def kernel_module(architecture: str, **info: str) -> bytes:
    """A module with nothing but a .modinfo section."""
    names = b"\0.shstrtab\0.modinfo\0"
    modinfo = "".join(f"{key}={value}\0" for key, value in info.items()).encode()
    modinfo += bytes(-len(names + modinfo) % 8)
    modinfo_at = HEADER.size + len(names)
    tables = (0, 0, modinfo_at + len(modinfo), 0, HEADER.size, 0, 0, SECTION.size, 3, 1)

    def section(name: bytes, kind: int, start: int, size: int) -> bytes:
        return SECTION.pack(names.index(name), kind, 0, 0, start, size, 0, 0, 1, 0)

    return b"".join(
        [
            HEADER.pack(MAGIC, ET_REL, MACHINES[architecture], 1, *tables),
            names + modinfo,
            bytes(SECTION.size),
            section(b".shstrtab", SHT_STRTAB, HEADER.size, len(names)),
            section(b".modinfo", SHT_PROGBITS, modinfo_at, len(modinfo)),
        ]
    )
