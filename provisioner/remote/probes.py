"""What doctor asks a node through its shell alone, and how the answers are read."""

import re
import shlex
from collections.abc import Mapping, Sequence

from pydantic import ValidationError

from provisioner.builder.solve import NOTHING_SEEN
from provisioner.errors import ParseError
from provisioner.planning.connectivity import Endpoint
from provisioner.planning.packages.manager import DIRECT
from provisioner.planning.packages.repositories import host_of
from provisioner.stages.script import interpreters
from provisioner.survey.facts import Facts, parse_survey
from provisioner.survey.raw import Survey

SECONDS = 20
PART = "provision-part:"
GLANCE = f"""
show() {{ for path; do [ -r "$path" ] && printf '\\n{PART}%s\\n' "$path" && cat "$path"; done; }}
show /etc/os-release /proc/sys/kernel/osrelease /proc/sys/kernel/random/boot_id
show /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources
show /etc/yum.repos.d/*.repo /etc/dnf/dnf.conf
for device in /sys/bus/pci/devices/*; do
  grep -qs 0x10de "$device/vendor" && show "$device/device" "$device/class"
done
printf '\\n{PART}machine\\n'; uname -m
"""
MIRRORED = """
grep -qsE '^[^#]*(mirror|insecure)' /etc/docker/daemon.json /etc/containers/registries.conf \
  /etc/containers/registries.conf.d/*.conf /etc/containerd/config.toml ||
  grep -qs host /etc/containerd/certs.d/*/hosts.toml
"""
# For an EL node without curl, whose dnf has a Python. It answers as curl is told to.
BY_PYTHON = """
import sys, urllib.request
try:
    print("status", urllib.request.urlopen(sys.argv[1]).status, "000")
except Exception as failure:
    print("failed:", getattr(failure, "reason", failure))
    print("status %03d 000" % getattr(failure, "code", 0))
"""
# A bare Debian has no curl, but apt's helper goes just the way that apt does. To be told the
# wrong size stops it at the first byte. The proxy, which can hold a login, is on no command line.
LOOK = f"""
folder=$(mktemp -d) || exit
trap 'rm -rf "$folder"' EXIT
trap exit TERM
export LC_ALL=C
look() (
  number=$1 url=$2 host=$3 proxy=$4
  helper=/usr/lib/apt/apt-helper
  set --
  if [ -n "$proxy" ]; then
    unset no_proxy NO_PROXY HTTPS_PROXY ALL_PROXY all_proxy http_proxy https_proxy
    [ "$proxy" = {DIRECT} ] || export http_proxy="$proxy" https_proxy="$proxy"
    for key in http::Proxy https::Proxy "http::Proxy::$host" "https::Proxy::$host"; do
      printf 'Acquire::%s "%s";\\n' "$key" "$proxy"
    done >"$folder/$number.conf"
    set -- -c "$folder/$number.conf"
  fi
  if [ -x $helper ] && [ -e /etc/debian_version ] && [ -d /etc/apt/apt.conf.d ]; then
    [ -s "$folder/ca" ] && set -- "$@" -o "Acquire::https::CaInfo=$folder/ca"
    timeout --foreground {SECONDS} $helper "$@" -o Acquire::Retries=0 \
      -o Acquire::http::Timeout={SECONDS // 2 - 1} -o "APT::Sandbox::User=$(id -un)" \
      download-file "$url" "$folder/$number.file" Checksum-FileSize:1
  elif command -v curl >/dev/null; then
    set --
    [ -s "$folder/ca" ] && set -- --cacert "$folder/ca"
    curl -q "$@" -gsSL -m {SECONDS} --max-filesize 100000 -o /dev/null \
      -w '\\nstatus %{{http_code}} %{{http_connect}}\\n' --url "$url"
  else
    [ -s "$folder/ca" ] && export SSL_CERT_FILE="$folder/ca"
    python=$(command -v python3 || echo /usr/libexec/platform-python)
    timeout --foreground {SECONDS} "$python" -IBc {shlex.quote(BY_PYTHON)} "$url"
  fi >"$folder/$number.said" 2>&1
)
either() {{
  look "$@"
  case $2 in */Release) grep -qs '  404  ' "$folder/$1.said" || return ;; *) return ;; esac
  look "$1" "${{2%Release}}InRelease" "$3" "$4"
}}
trust() {{
  cat /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt
  printf '\\n%s\\n' "$1"
}} >"$folder/ca" 2>/dev/null
"""


def python_script(interpreter: str | None) -> str:
    """Prints the version of the Python that the survey would run on."""
    program = shlex.quote("import sys; print('%d.%d' % sys.version_info[:2])")
    attempts = (f"{shlex.join(argv)} -B -c {program} && exit" for argv in interpreters(interpreter))
    return "\n".join(attempts)


def parse_python(text: str) -> tuple[int, int] | None:
    found = re.search(r"^(\d{1,2})\.(\d{1,3})$", text, re.MULTILINE)
    return (int(found[1]), int(found[2])) if found else None


def parse_glance(text: str) -> Facts:
    """The node's system, its GPUs and its repositories, as if nothing were installed."""
    files = _parts(text)
    folders = [path.removesuffix("/class") for path in files if path.endswith("/class")]
    devices = [
        {
            "address": folder.rpartition("/")[2],
            "device": files.get(f"{folder}/device"),
            "class": files[f"{folder}/class"],
            "driver": None,
        }
        for folder in folders
    ]
    dnf = {path: files[path] for path in files if path.startswith(("/etc/yum", "/etc/dnf"))}
    machine = files.pop("machine", "").strip()
    seen = {"machine": machine, "files": files, "pci": devices, "site": {"dnf_files": dnf}}
    try:
        return parse_survey(Survey.model_validate(NOTHING_SEEN | seen))
    except ValidationError:
        raise ParseError("its system cannot be identified") from None


def look_script(
    endpoints: Sequence[Endpoint], secrets: Mapping[str, str], authorities: str | None
) -> str:
    """Tries them all at once."""
    lines = [LOOK, *([f"trust {shlex.quote(authorities)}"] if authorities else [])]
    for number, each in enumerate(endpoints):
        proxy = each.proxy or ""
        for placeholder, secret in secrets.items():
            proxy = proxy.replace(placeholder, secret)
        lines.append(f"either {shlex.join((str(number), each.url, host_of(each.url), proxy))} &")
    lines.append("wait")
    for number in range(len(endpoints)):
        lines.append(f"printf '\\n{PART}{number}\\n'; head -c 4000 \"$folder/{number}.said\"")
    return "\n".join(lines)


def parse_looks(text: str, count: int) -> list[tuple[int | None, str]]:
    """For each endpoint, the HTTP status of its answer, or why there was none."""
    parts = _parts(text)
    if len(parts) != count:
        raise ParseError("its check of the repositories was cut short")
    return [_parse_look(said) for said in parts.values()]


def _parse_look(said: str) -> tuple[int | None, str]:
    if curl := re.search(r"^status (\d{3}) (\d{3})$", said, re.MULTILINE):
        status, tunnel = int(curl[1]), int(curl[2])
        if status:
            return status, ""
        if tunnel >= 400:
            return (407, "") if tunnel == 407 else (None, f"the proxy answers {tunnel}")
        return None, "".join(re.findall(r"^(?:curl: \(\d+\)|failed:) (.*)", said, re.MULTILINE)[:1])
    if "unexpected size" in said or "Hash Sum mismatch" in said:
        return 200, ""
    failed = re.search(r"^E: Failed to fetch \S+ +(.*?)(?: \[IP: .*)?$", said, re.MULTILINE)
    if failed is None:
        return None, " ".join(said.split())[:200] or f"no answer in {SECONDS} s"
    if answered := re.match(r"(\d{3})  ", failed[1]):
        return int(answered[1]), ""
    if tunnelled := re.search(r"from proxy: HTTP/\S+ (\d{3})", failed[1]):
        return (407, "") if tunnelled[1] == "407" else (None, f"the proxy answers {tunnelled[1]}")
    return None, failed[1]


def _parts(text: str) -> dict[str, str]:
    pieces = re.split(rf"\n{PART}(.*)\n", text)
    return dict(zip(pieces[1::2], pieces[2::2], strict=True))
