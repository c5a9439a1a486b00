"""`provision bundle unpack`, which checks as it writes, against `sha256sum` on the same file."""

import argparse
import compileall
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from provisioner.bundle.manifest import Contents, Extra
from provisioner.bundle.progress import Reporter
from provisioner.bundle.writer import Blob, write_bundle
from tests.command import BIN, ROOT

MOST_TIMES_SHA256SUM = 2
MOST_MEGABYTES = 200
MB = 1_000_000
# Like packages and layers: a fifth of the bytes in many small files, and the rest in a few.
SHARES = [0.2 / 1000] * 1000 + [0.1] * 4 + [0.4]


def make_bundle(folder: Path, size: int, key: Path) -> Path:
    noise = random.Random(0).randbytes(MB)
    blobs = {}
    with tempfile.TemporaryDirectory(dir=folder) as sources:
        for number, share in enumerate(SHARES):
            length = round(size * share)
            with open(Path(sources, str(number)), "wb") as file:
                file.write(number.to_bytes(4))
                file.writelines(noise[: length - done] for done in range(0, length, MB))
            blob = Blob.of(Path(file.name))
            blobs[blob.sha256] = blob
        files = tuple(Extra(name=each.source.name, sha256=each.sha256) for each in blobs.values())
        output = folder / "bench.bundle"
        write_bundle(output, Contents(files=files), blobs, sign=key, reporter=Reporter())
    return output


def timed(*argv: str | Path) -> tuple[float, float]:
    """Seconds, and the peak resident set in MB."""
    os.sync()  # so that nothing pays for what came before it
    started = time.monotonic()
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{argv[0]} failed.")
    return time.monotonic() - started, usage.ru_maxrss * 1024 / MB


def measure(parent: Path | None, gigabytes: float, rounds: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir=parent) as name:
        folder = Path(name)
        key, out = folder / "key", folder / "out"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        bundle = make_bundle(folder, round(gigabytes * 1000 * MB), key)
        unpack = (BIN / "provision", "bundle", "unpack", bundle, out, "--trust", f"{key}.pub")
        floors, runs = [], []
        for _ in range(rounds):
            floors.append(timed("sha256sum", bundle)[0])
            runs.append(timed(*unpack))
            shutil.rmtree(out)
    seconds, floor = statistics.median(run[0] for run in runs), statistics.median(floors)
    return {
        "gigabytes": gigabytes,
        "unpack": round(seconds, 2),
        "sha256sum": round(floor, 2),
        "ratio": round(seconds / floor, 2),
        "peak_mb": round(max(run[1] for run in runs)),
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/run bundle", description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=5, help="also run at a tenth of this")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="with room for twice the bundle")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    compileall.compile_dir(ROOT / "provisioner", quiet=1)  # as pip does when it installs
    sizes = (arguments.gigabytes / 10, arguments.gigabytes)
    figures = [measure(arguments.folder, size, arguments.rounds) for size in sizes]
    if arguments.json:
        print(json.dumps(figures))
    else:
        for each in figures:
            print(
                f"{each['gigabytes']:g} GB: unpack {each['unpack']} s, sha256sum "
                f"{each['sha256sum']} s, {each['ratio']} times, peak {each['peak_mb']} MB"
            )
    small = all(each["peak_mb"] < MOST_MEGABYTES for each in figures)
    return 0 if small and figures[-1]["ratio"] <= MOST_TIMES_SHA256SUM else 1


if __name__ == "__main__":
    sys.exit(main())
