"""Make the one file that records a GPU machine: `.venv/bin/python -m scripts.gpu_recorder`."""

import argparse
from importlib import metadata
from pathlib import Path

from provisioner.node import recording
from provisioner.stages import script

# People are asked to run it on costly machines, so each source stays as readable as it is here.
TEMPLATE = '''\
#!/usr/bin/env python3
"""{about}
Run `python3 THIS_FILE --help`. It holds provision's node scripts; `recording`, the last, starts.
"""
import sys

if sys.version_info < (3, 6):
    sys.exit("The recorder needs Python 3.6 or newer.")
# Nothing is imported from the folder that it lies in, which may be /tmp, and no cache is written.
if not sys.flags.isolated:
    del sys.path[0]
sys.dont_write_bytecode = True

import types


def module(name):
    parent, _, own = name.rpartition(".")
    if name not in sys.modules:
        sys.modules[name] = types.ModuleType(name)
        if parent:
            setattr(module(parent), own, sys.modules[name])
    return sys.modules[name]


def load(name, source):
    exec(compile(source, name, "exec"), vars(module(name)))


{modules}
sys.exit(module("provisioner.node.recording").main({release!r}))
'''


def recorder_text() -> str:
    modules = (
        f"load({name!r}, {_literal(text)})\n" for name, text in script.sources(recording.__name__)
    )
    release = metadata.version("gpu-provision")
    return TEMPLATE.format(about=recording.__doc__, modules="\n".join(modules), release=release)


def _literal(source: str) -> str:
    return repr(source) if "'''" in source else f"r'''{source}'''"


def main() -> None:
    parser = argparse.ArgumentParser(description="Make the one file that records a GPU machine.")
    parser.add_argument("-o", "--output", type=Path, default=Path("dist/record-gpu.py"))
    path = parser.parse_args().output
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(recorder_text(), encoding="utf-8")
    except OSError as failure:
        parser.error(f"{path} cannot be written: {failure.strerror}. Name another file with -o.")
    print(f"Copy {path} to the GPU machine, and run `python3 -B {path.name}` there.")


if __name__ == "__main__":
    main()
