"""python3 site.bundle [DIR], or python3 install.pyz site.bundle [DIR]."""

import argparse
import json
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, Dict, List, Optional, Tuple

from .archive import Archive
from .environment import PYTHON, Wheel, claimed, install, installed
from .errors import InstallError
from .signature import check_vouched
from .vouching import DIGEST_FORM, parse_digest

FORMAT = 2
OLDEST = (3, 11)


class Bundle:
    """What the installer needs of a manifest."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.controllers: Dict[Tuple[str, str], List[Wheel]] = {}
        try:
            self._parse(json.loads(archive.manifest))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise archive.damaged("its manifest cannot be read") from None

    def _parse(self, manifest: Any) -> None:
        if manifest["format"] > FORMAT:
            cause = f"{self.archive.name} has format {manifest['format']}, newer than {FORMAT}."
            raise InstallError(cause, "Use the installer that is in it: run it with python3.")
        self.release = _word(manifest["release"])
        self.paths = {each["sha256"]: str(each["path"]) for each in manifest["members"]}
        since = manifest.get("since")
        self.since = re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", since["name"]) if since else None
        for each in manifest["contents"].get("controllers", ()):
            wheels = [Wheel(*(_word(one[key]) for key in Wheel._fields)) for one in each["wheels"]]
            self.controllers[_word(each["python"]), _word(each["machine"])] = wheels


def _word(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.+!~^@=%-]*", text):
        raise ValueError(text)
    return text


def main(argv: List[str]) -> int:
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        start(argv)
    except OSError as cause:
        fix = "Check that the path is right, that you may use it, and that there is room."
        print(InstallError(str(cause)[:400], fix), file=sys.stderr)
        return 2
    except InstallError as refusal:
        print(refusal, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 130
    return 0


def _parse_arguments(argv: List[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=f"python3 {argv[0]}", description="Install provision from a bundle, with no network."
    )
    if argv[0].endswith(".pyz"):
        parser.add_argument("source", metavar="BUNDLE")
    else:
        parser.set_defaults(source=argv[0])
    add = parser.add_argument
    add("folder", metavar="DIR", nargs="?", default="provision", help="default: ./provision")
    add("--trust", metavar="FILE", help="public keys, one of which must have signed the bundle")
    add("--digest", metavar="SHA256", action="append", default=[], help="as `create` printed it")
    add("--bundle", metavar="OLD", action="append", default=[], help="what an update builds on")
    parse: Any = getattr(parser, "parse_intermixed_args", parser.parse_args)  # from 3.7 on
    options: argparse.Namespace = parse(argv[1:])
    return options


def start(argv: List[str]) -> None:
    options = _parse_arguments(argv)
    archive = Archive(options.source)
    try:
        digests = [parse_digest(each) for each in options.digest]
    except ValueError:
        raise InstallError("A --digest is malformed.", f"Give {DIGEST_FORM}.") from None
    check_vouched(archive, options.trust, digests)
    bundle = Bundle(archive)
    wheels = choose(bundle, argv)
    # The earlier ones need no signature: the update's manifest has the checksums of their wheels.
    bundles = [bundle, *(Bundle(Archive(name)) for name in options.bundle)]
    folder = Path(os.path.abspath(options.folder))
    with claimed(folder):
        contents = gather(wheels, bundles, folder)
        print(f"Installing provision {bundle.release} in {folder}", flush=True)
        install(folder, wheels, contents)
    if not shutil.which("ssh"):
        fix = "Install openssh-client or openssh-clients."
        print(f"warning: There is no ssh here to reach nodes with. {fix}", file=sys.stderr)
    earlier = [each.archive.name for each in bundles[1:]] or filter(None, [bundle.since])
    command = [str(folder / "bin/provision"), "--inventory", "prod"]
    for name in (*earlier, archive.name):
        command += ["--bundle", name]
    trust = ["--trust", options.trust] if options.trust else []
    trust += [word for each in digests for word in ("--digest", f"sha256:{each}")]
    print(f"Done. Next, with your inventory in place of prod:\n  {_line(command + trust)}")


def choose(bundle: Bundle, argv: List[str]) -> List[Wheel]:
    name, machine = bundle.archive.name, platform.machine()
    if not sys.platform.startswith("linux"):
        raise InstallError(f"{name} has provision only for Linux.", "Run it on a Linux machine.")
    if (PYTHON, machine) in bundle.controllers:
        return bundle.controllers[PYTHON, machine]
    has = " and for ".join(f"Python {python} on {kind}" for python, kind in bundle.controllers)
    cause = f"{name} has provision for {has or 'no controller'}. This is {PYTHON} on {machine}."
    pythons = [python for python, kind in bundle.controllers if kind == machine]
    for program in filter(None, map(_program, pythons)):
        raise InstallError(cause, f"Run `{_line([program, *argv])}`.")
    usable = sys.version_info[:2] >= OLDEST
    option = f"--controller {PYTHON if usable else '3.12'},{machine}"
    again = f"a bundle with `provision bundle create {option}`"
    if not pythons:
        raise InstallError(cause, f"Make {again}{'' if usable else ', and install that Python'}.")
    otherwise = f", or make {again}" if usable else ""
    raise InstallError(cause, f"Install Python {' or '.join(pythons)}{otherwise}.")


def _program(python: str) -> Optional[str]:
    """That Python's command, if it runs. A version manager has names on PATH that do not."""
    name, quiet = f"python{python}", subprocess.DEVNULL
    if shutil.which(name) and subprocess.call([name, "-V"], stdout=quiet, stderr=quiet) == 0:
        return name
    return None


def gather(wheels: List[Wheel], bundles: List[Bundle], folder: Path) -> Dict[Wheel, bytes]:
    """The content of each wheel that the bundles hold. The folder must have the others."""
    had, contents, missing = installed(folder), {}, []
    for wheel in wheels:
        source = next((each for each in bundles if wheel.sha256 in each.paths), None)
        if source:
            contents[wheel] = source.archive.checked(source.paths[wheel.sha256], wheel.sha256)
        elif had.get(wheel.name) != wheel:
            missing.append(wheel.name)
    if missing:
        bases = [each.since for each in bundles if each.since]
        if not bases:
            raise bundles[0].archive.damaged(f"it has no wheel of {missing[0]}")
        given = {os.path.basename(each.archive.name) for each in bundles[1:]}
        wanted = next((name for name in bases if name not in given), "OLD")
        more = f" and {len(missing) - 1} more" if missing[1:] else ""
        raise InstallError(
            f"{bundles[0].archive.name} is an update, and leaves out wheels that {folder} lacks: "
            f"{missing[0]}{more}.",
            f"Add each earlier bundle that it builds on, as in `{_line(['--bundle', wanted])}`, "
            "or name the folder that was installed from them.",
        )
    return contents


def _line(argv: List[str]) -> str:
    return " ".join(map(shlex.quote, argv))
