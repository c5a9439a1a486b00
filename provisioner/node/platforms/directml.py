"""Look at, make and try a DirectML environment. Its programs only ever run as its user."""

import glob
import json
import os
import pwd
import re
import shutil
import tarfile
from typing import Dict, List, Optional

from provisioner.node import relay
from provisioner.node.system import Json, listing, matches, reveal, run, search_path

MARKER = "provision-directml:"
# Debian and Ubuntu have ensurepip, which venv needs, in a package of its own.
VERSION = """
import importlib.util, sys
print("%d.%d" % sys.version_info[:2], importlib.util.find_spec("ensurepip") is not None)
"""
SELECT = """
import os, sys, sysconfig
path = os.path.join(sysconfig.get_path("purelib"), sys.argv[1])
with open(path + ".new", "w") as file:
    file.write(sys.argv[2])
os.replace(path + ".new", path)
if not sys.argv[2]:
    os.unlink(path)
"""
BEFORE = """
import json, os, sys
every, (a, b) = json.loads(sys.argv[1])
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "0"
if every:
    os.environ.pop("DML_VISIBLE_DEVICES", None)
names, index, device, total = None, 0, "", []
"""
# TensorFlow has no call for the adapters' names. It logs them as it makes its devices.
ADD = {
    "pytorch": """
import torch, torch_directml
names = [torch_directml.device_name(n).strip("\\0 ") for n in range(torch_directml.device_count())]
if names and not every:
    index = torch_directml.default_device()
    place = torch_directml.device(index)
    result = torch.tensor(a).to(place) + torch.tensor(b).to(place)
    device, total = str(result.device), result.to("cpu").tolist()
""",
    "tensorflow": """
import tensorflow as tf
tf.config.set_soft_device_placement(False)
if tf.config.list_logical_devices("GPU"):
    with tf.device("/GPU:0"):
        result = tf.add(tf.constant(a), tf.constant(b))
    device, total = result.device, result.numpy().tolist()
""",
    "tensorflow1": """
import tensorflow.compat.v1 as tf
tf.enable_eager_execution(tf.ConfigProto(allow_soft_placement=False))
if tf.config.experimental.list_logical_devices("DML"):
    with tf.device("/device:DML:0"):
        result = tf.add(tf.constant(a), tf.constant(b))
    device, total = result.device, result.numpy().tolist()
""",
}
AFTER = f"""
print("\\n{MARKER}" + json.dumps(dict(names=names, index=index, device=device, total=total)))
"""
INSTALL_DEADLINE = 3600
PROGRAM_DEADLINE = 180
SELECTION = "provision-directml.pth"


def collect(survey: Json, user: str, path: str, pythons: List[str]) -> Json:
    try:
        account = pwd.getpwnam(user)
    except KeyError:
        return {"folder": None}
    folder, *pythons = (re.sub("^~", lambda _: account.pw_dir, each) for each in (path, *pythons))
    site = f"{glob.escape(folder)}/lib/python*/site-packages"
    # The user could have made it a link to what only root may open, or a pipe.
    files = list(filter(os.path.isfile, matches(f"{site}/{SELECTION}")))
    selection = _as(user, ["head", "-qc", "4096", "--", *files])["stdout"] if files else ""
    is_venv = os.path.exists(f"{folder}/pyvenv.cfg")
    found = (shutil.which(each, path=search_path()) for each in pythons)
    tried = [f"{folder}/bin/python"] if is_venv else list(filter(None, found))
    occupied = bool(listing(folder)) or os.path.isfile(folder)
    return {
        "folder": folder,
        "is_venv": is_venv,
        "occupied": occupied,
        "foreign": os.path.exists(folder) and os.stat(folder).st_uid != account.pw_uid,
        "pythons": {each: _as(user, [each, "-IBS", "-c", VERSION]) for each in tried},
        "installed": [os.path.basename(each) for each in matches(f"{site}/*.dist-info")],
        "adapter": "".join(re.findall(r"(?m)^# Adapter: (.*)", selection)[:1]) or None,
    }


def _as(
    user: str, argv: List[str], deadline: float = 20, env: Optional[Dict[str, str]] = None
) -> Json:
    return run(["runuser", "-u", user, "--", "env", "--chdir=/", *argv], deadline, env)


def install(
    user: str,
    folder: str,
    python: Optional[str],
    arguments: List[str],
    environment: Dict[str, str],
    wheels: Optional[str],
) -> Json:
    """The last command's result. `wheels` is a tar file that has come from a bundle."""
    own = f"{folder}/bin/python"
    commands = [[python, "-I", "-m", "venv", "--without-pip", folder]] if python else []
    if not os.path.exists(f"{folder}/bin/pip3"):
        commands.append([own, "-I", "-m", "ensurepip", "--default-pip"])
    if wheels:
        try:
            arguments = ["--isolated", "--no-index", "--find-links", _unpacked(wheels), *arguments]
        except (OSError, EOFError, tarfile.TarError) as failure:
            return {"status": 1, "stderr": f"ERROR: The wheels cannot be unpacked: {failure}"}
    pip = [own, "-I", "-m", "pip", "install", "--no-input", "--disable-pip-version-check"]
    revealed = {name: reveal(value) for name, value in environment.items()}
    with relay.without_login(revealed) as variables:
        for command in (*commands, [*pip, "--quiet", *arguments]):
            result = _as(user, command, INSTALL_DEADLINE, variables)
            if result["status"] != 0:
                break
    return result


def _unpacked(archive: str) -> str:
    """Only the wheels, and by their own names, whatever paths the archive gives them."""
    folder = f"{archive}.unpacked"
    os.umask(0o022)
    os.makedirs(folder, exist_ok=True)
    with tarfile.open(archive) as tar:
        for member in tar:
            source = tar.extractfile(member) if member.isfile() else None
            if source and member.name.endswith(".whl"):
                with open(f"{folder}/{os.path.basename(member.name)}", "wb") as target:
                    shutil.copyfileobj(source, target)
    return folder


def select(user: str, folder: str, text: str) -> Json:
    """Write the file that Python runs at its start, or with no text remove it."""
    return _as(user, [f"{folder}/bin/python", "-IB", "-c", SELECT, SELECTION, text])


def add(user: str, folder: str, framework: str, numbers: List[List[float]], every: bool) -> Json:
    """With `every`, the selection is set aside, and only the adapters' names count."""
    program = BEFORE + ADD[framework] + AFTER
    command = [f"{folder}/bin/python", "-IB", "-c", program, json.dumps([every, numbers])]
    return _as(user, command, PROGRAM_DEADLINE)
