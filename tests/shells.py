"""Press Tab in a real shell."""

import re
import shutil

import pexpect

from tests.command import BIN, environment, provision

PROMPT = "ready>"
# Ctrl-T prints the line as it stands, and clears it.
SHELLS = {
    "bash": (
        ["--norc", "--noprofile"],
        r"""PS1=read'y>'; source ./script; """
        r"""bind -x '"\C-t": printf "\nLINE[%s]\n" "$READLINE_LINE"; READLINE_LINE='""",
    ),
    "zsh": (
        ["-f"],
        r"""PS1=read'y>'; bindkey -e; cp script _provision; fpath=($PWD $fpath); """
        r"""autoload compinit; compinit -u -D; """
        r"""show() { printf "\nLINE[%s]\n" "$BUFFER"; BUFFER= }; zle -N show; bindkey '^T' show""",
    ),
    "fish": (
        ["--no-config"],
        r"""function fish_prompt; echo read'y>'; end; source ./script; """
        r"""bind \ct 'printf "\nLINE[%s]\n" (commandline); commandline ""'""",
    ),
}
COMPLETED = {
    "verif": "verify",
    "bundle unp": "bundle unpack",
    "--inven": "--inventory",
    "-i pro": "-i prod",
    "-i plan verif": "-i plan verify",
    "plan -i stag": "plan -i staging",
    "plan --inventory=pro": "plan --inventory=prod",
    "plan -i hosts.t": "plan -i hosts.txt",
    "-i prod report --form": "-i prod report --format",
    "report --format jun": "report --format junit",
    "report --from-survey sav": "report --from-survey saved/",
    "--bundle site.b": "--bundle site.bundle",
    "explain gpu-xi": "explain gpu-xid",
    "explain provision_gpu_co": "explain provision_gpu_count",
    "plan -e provision_driver_vers": "plan -e provision_driver_version=",
    "plan --forks verif": "plan --forks verif",
    "exec -- ls --limi": "exec -- ls --limi",
}


def completed(shell, folder):
    """What Tab makes of each key of COMPLETED."""
    assert shutil.which(shell), f"Install {shell}, or run scripts/setup toolkit."
    for name in ("inventory/prod", "saved"):
        (folder / name).mkdir(parents=True)
    for name in ("inventory/staging.yml", "hosts.txt", "site.bundle", "savings"):
        (folder / name).touch()
    (folder / "script").write_text(provision("completion", shell, cwd=folder).stdout)
    flags, setup = SHELLS[shell]
    homes = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(folder / ".home"))
    env = environment(folder, TERM="dumb", PATH=f"{BIN}:/usr/bin:/bin", **homes)
    options = {"cwd": folder, "env": env, "encoding": "utf-8", "dimensions": (24, 400)}
    with pexpect.spawn(shell, flags, timeout=60, **options) as terminal:
        terminal.delaybeforesend = None
        terminal.sendline(setup)
        terminal.expect(PROMPT)
        found = {}
        for typed in COMPLETED:
            terminal.send(f"provision {typed}\t\x14")
            terminal.expect(re.compile(r"LINE\[provision (.*?) ?\]"))
            found[typed] = terminal.match[1]
    return found
