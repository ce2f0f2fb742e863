"""Fills fuzz/corpus from the built-in sample and, if it is there, ../shared. Usage: seed.py FIRESTELLAR_BINARY"""

import base64
import gzip
import hashlib
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from compression import zstd
from pathlib import Path

FUZZ = Path(__file__).resolve().parent
SAMPLE = FUZZ.parent / "assets/sample.xdr.zst"
SHARED = FUZZ.parent.parent / "shared/ledgers"
# In the order in which the ledger target numbers them.
NETWORKS = ["mainnet", "testnet", "futurenet", "standalone", "core-tests"]
MAX_LEDGER_BYTES = 32_000


def save(target: str, seed: bytes) -> None:
    folder = FUZZ / "corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def unzstd(path: Path) -> bytes:
    return zstd.decompress(path.read_bytes())


def ledgers(path: Path) -> Iterator[bytes]:
    stream, at = unzstd(path), 0
    while at < len(stream):
        start = at + 4
        at = start + (int.from_bytes(stream[at:start]) & 0x7FFFFFFF)
        yield stream[start:at]


def seed_ledgers() -> None:
    files = [("standalone", SAMPLE)] + [(name, path) for name in NETWORKS for path in (SHARED / name).rglob("*.zst")]
    # Ledgers of one size nearly always have one shape.
    by_size = {(name, len(xdr)): xdr for name, path in files for xdr in ledgers(path) if len(xdr) <= MAX_LEDGER_BYTES}
    for at, ((name, _), xdr) in enumerate(by_size.items()):
        save("ledger", bytes([NETWORKS.index(name), at % 4, 0, 0]) + xdr)


def seed_files() -> None:
    small = [xdr for xdr in ledgers(SAMPLE) if len(xdr) < 2000]
    for one, other in zip(small[::8], small[1::8]):
        framed = b"".join(struct.pack(">I", len(xdr) | 1 << 31) + xdr for xdr in (one, other))
        save("frames", b"\x40" + framed)
        text = b"\xef\xbb\xbf" + base64.b64encode(one) + b"\r\n" + base64.encodebytes(other)
        batches = [struct.pack(">III", 2, 3, 2) + one + other, struct.pack(">III", 2, 2, 1) + one]
        for file in [framed, one + other, text, gzip.compress(framed), *batches]:
            for wrapping in range(4):
                save("batches", bytes([wrapping, 75, 0, 0]) + file)


def seed_stores_and_cursors(firestellar: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for verb in (["store", "--data-dir"], ["fetch", "--state-dir"]):
            command = [firestellar, *verb, folder, "sample", "--stop-block", "20"]
            subprocess.run(command, check=True, capture_output=True)
        for path in Path(folder).rglob("*.dbin.zst"):
            for kind, content in enumerate([path.name.encode(), path.read_bytes(), unzstd(path)]):
                save("store", bytes([kind, 100]) + content)
        save("cursors", Path(folder, "cursor.json").read_bytes())
    for text in [b"c1:1:10:aa:9:bb", b"c2:16:9:bb:10:aa", b"c3:2:10:aa:11:cc:9:bb"]:
        save("cursors", text)
    save("cursors", b"pHOSgMmJzjqfPNmMfNgfzaWwLpcyB1plBFrvIxsT1w==")


if __name__ == "__main__":
    seed_ledgers()
    seed_files()
    seed_stores_and_cursors(sys.argv[1])
