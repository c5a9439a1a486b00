"""Kernels under apt. A hold pins their metapackages, so a kernel can still be installed by name."""

import re
from collections.abc import Iterator, Mapping

from provisioner.catalog.builds import builds_up_to
from provisioner.outcome import Finding
from provisioner.planning.model import Draft, Node
from provisioner.planning.packages.kernel_packages import (
    FROM_DISTRIBUTION,
    IMAGE,
    PROXMOX_DEFAULT,
    UNKNOWN,
    abi_of,
    dotted,
    held_back,
    image_release,
    is_proxmox,
    modules_flavour,
    name_hold,
    series_of,
)
from provisioner.planning.packages.manager import (
    KERNEL,
    HoldLimit,
    KernelHold,
    Kernels,
    simulated_installs,
)
from provisioner.planning.packages.pins import add_pin, path_of, stanza
from provisioner.steps import HEADER, File
from provisioner.versions import newest, newest_kernel, numbers
from provisioner.wording import listed

PATH = path_of(KERNEL)
ADMITTED = path_of("kernel-admitted")
"""The pin that the hook below writes. apt reads it before PATH."""
SCRIPT = "/usr/local/sbin/provision-kernel-pin"
HOOK = File(
    path="/etc/apt/apt.conf.d/99provision-kernel",
    content=f'{HEADER}APT::Update::Post-Invoke {{"{SCRIPT} || true";}};\n',
)
HOOK_PATHS = (HOOK.path, SCRIPT, ADMITTED)
PARTS = ("", "image-", "headers-", "modules-extra-", "tools-", "cloud-tools-")
# Above a default release's 990. From 1000 on, apt would downgrade to them.
INSTALLED, BY_HOOK, BY_PLAN = 991, 992, 993
FROZEN = "release a=now"
OLDEST_MAJOR = 4
Limits = Mapping[str, tuple[int, ...]]
"""By flavour, the last series that is admitted. Any other flavour stays in its own."""
# apt has no pin that says "this version if that package has it too", so the pin is derived anew
# from each update's lists. Should this fail, the kernel stays as it is.
ADMIT = rf"""#!/bin/sh
{HEADER}# After each apt update: admit the newest kernel if the pinned driver has modules for it.
export LC_ALL=C
others=$(mktemp -d) || exit
trap 'rm -rf "$others"' EXIT
ln -s /etc/apt/preferences.d/* "$others"
rm -f "$others"/00-provision-kernel*

abi() {{
    echo "$steps" | sed -nE "s/^Inst $1 \S+ \(([0-9]+\.[0-9]+\.[0-9]+)[-.]([0-9]+).*/\1[-.]\2/p"
}}
admit() {{
    modules=$(dpkg-query --show --showformat '${{db:Status-Status}} ${{Package}}\n' |
        sed -n 's/^installed //p' | grep -E -m1 "$2") || return 0
    steps=$(apt-get --simulate --no-remove --option "Dir::Etc::PreferencesParts=$others" \
        install "$1" "$modules" 2>/dev/null) || return 0
    [ -n "$(abi "$1")" ] && [ "$(abi "$1")" = "$(abi "$modules")" ] || return 0
    printf '\nPackage: %s\nPin: version /^%s([^0-9]|$)/\nPin-Priority: {BY_HOOK}\n' \
        "$3" "$(abi "$1")"
}}
{{
    echo "# Written by $0 after each apt update."
@CALLS@}} >{ADMITTED}~ && chmod 644 {ADMITTED}~ &&
    mv {ADMITTED}~ {ADMITTED}
"""


class DebKernels(Kernels):
    needs_followers = True

    @property
    def metapackages(self) -> dict[str, str]:
        return {
            name.removeprefix("linux-image-"): package.version
            for name, package in self.node.facts.packages.items()
            if name.startswith("linux-image-") and not IMAGE.fullmatch(name)
        }

    @property
    def bringers(self) -> list[str]:
        return [f"linux-image-{flavour}" for flavour in self.metapackages]

    def images(self, release: str) -> list[str]:
        if is_proxmox(release):
            return [f"proxmox-kernel-{release}-signed"]
        # On Ubuntu the second holds the network cards' drivers.
        facts = self.node.facts
        extra = f"linux-modules-extra-{facts.kernels.running}" in facts.packages
        return [f"linux-image-{release}", *([f"linux-modules-extra-{release}"] if extra else [])]

    def headers(self, release: str) -> str:
        return f"{'proxmox' if is_proxmox(release) else 'linux'}-headers-{release}"

    def how_to_get_headers(self, release: str) -> str:
        if is_proxmox(release):
            return (
                "They are in Proxmox's repository. Enable pve-no-subscription on the node, or "
                "pve-enterprise if it has a subscription."
            )
        offered = [numbers(series_of(version)) for version in self.metapackages.values()]
        if offered and numbers(series_of(release)) > max(offered):
            return (
                "That kernel is newer than the distribution's. Install its headers from where that "
                "kernel came, or remove it and boot the distribution's."
            )
        return FROM_DISTRIBUTION

    def how_to_boot(self, release: str, instead_of: str) -> str:
        if is_proxmox(release):
            return f"Run `proxmox-boot-tool kernel pin {release}` on the node."
        return (
            f"Remove kernel {instead_of}, or name {release}'s menu entry in GRUB_DEFAULT in "
            "/etc/default/grub and run update-grub."
        )

    def followers(self, kernels: tuple[str, ...]) -> dict[str, str]:
        # Beside Ubuntu's HWE kernel, the GA one is never the one to boot.
        booting = series_of(newest(self.metapackages.values()) or "")
        alike = {name: v for name, v in self.metapackages.items() if series_of(v) == booting}
        return {f"linux-headers-{name}": version for name, version in alike.items()}

    def latest(self, draft: Draft) -> str | None:
        """The newest kernel is the one that the node's metapackage brings."""
        node, kernels = self.node, self.node.facts.kernels
        names = self.bringers
        draft.needs.query += names
        simulation = node.dry_run.simulation("install") if node.dry_run else None
        if simulation is None or simulation.failure:
            draft.needs.install |= dict.fromkeys(names)
            return None
        arriving = list(filter(None, map(image_release, simulation.installs)))
        if arriving:
            draft.needs.install |= dict.fromkeys(names)
        return newest_kernel((*kernels.installed, kernels.running, *arriving))

    def modules(self, release: str, part: str) -> str | None:
        return f"linux-{part}-{release}" if self.node.facts.os.id == "ubuntu" else None

    @property
    def is_frozen(self) -> bool:
        own = self.node.facts.own_files.get(PATH)
        return own is not None and FROZEN in own.content

    def can_hold(self, metapackages: dict[str, str]) -> bool:
        return bool(metapackages)  # or no update brings a kernel

    def limit_with_prebuilt(self, kernels: tuple[str, ...], draft: Draft) -> HoldLimit | None:
        return "modules" if self.node.facts.os.id == "ubuntu" else None

    def hold(self, hold: KernelHold, draft: Draft) -> None:
        node, limit, versions = self.node, hold.limit, hold.metapackages
        limits = _limits(node, versions, hold.driver)
        if limit == "series":
            changed = add_pin(node, series_pin(versions, limits), draft)
            fixed = dict.fromkeys(
                series_of(v) for each, v in versions.items() if each not in limits
            )
            ways = [f"up to series {dotted(last)}" for last in set(limits.values())]
            summary = listed([*ways, f"in series {listed(fixed)}"] if fixed else ways)
        else:
            changed = _keep_version(node, versions, draft)
            summary = "where the driver's signed modules follow" if limit == "modules" else ""
        follows = tuple(versions) if limit == "modules" else ()
        if _follow_modules(node, follows, draft) or changed:
            name_hold(summary, draft)
        draft.findings.extend(_check_held_back(node, limit, versions, limits))

    def lift(self, draft: Draft) -> None:
        present = filter(self.node.facts.own_files.__contains__, (PATH, ADMITTED))
        draft.needs.pins += [File(path=path, content=HEADER) for path in present]

    def release(self, draft: Draft) -> bool:
        had_hook = _follow_modules(self.node, (), draft)
        return super().release(draft) or had_hook


class ProxmoxKernels(DebKernels):
    """Debian's kernel can be installed beside Proxmox's, and is never the one to boot."""

    @property
    def bringers(self) -> list[str]:
        series = f"proxmox-kernel-{series_of(self.node.facts.kernels.next)}"
        return [name for name in (PROXMOX_DEFAULT, series) if name in self.node.facts.packages]

    def followers(self, kernels: tuple[str, ...]) -> dict[str, str]:
        facts, release = self.node.facts, newest_kernel(kernels) or ""
        default = facts.version_of(PROXMOX_DEFAULT)
        if default and not self.node.settings.kernel_hold:
            return {"proxmox-default-headers": default}
        if not is_proxmox(release):
            return {}
        series = series_of(release)
        version = facts.version_of(f"proxmox-kernel-{series}") or release.removesuffix("-pve")
        return {f"proxmox-headers-{series}": version}

    def can_hold(self, metapackages: dict[str, str]) -> bool:
        return True

    def hold(self, hold: KernelHold, draft: Draft) -> None:
        """Each series has a package of its own, so it is the default one that is held."""
        node, limit, kernels = self.node, hold.limit, hold.kernels
        series = series_of(newest_kernel(kernels) or "")
        arriving = simulated_installs(node)
        names = (PROXMOX_DEFAULT, *(() if limit == "series" else (f"proxmox-kernel-{series}",)))
        stanzas = (
            stanza(name, f"version {version}", BY_PLAN)
            for name in names
            if (version := arriving.get(name) or node.facts.version_of(name))
        )
        file = File(path=PATH, content=HEADER + "\n".join(stanzas))
        if add_pin(node, file, draft):
            name_hold(f"in series {series}" if limit == "series" else "", draft)
        held = arriving.get(PROXMOX_DEFAULT) or node.facts.version_of(PROXMOX_DEFAULT)
        offered = node.facts.kernels.offered.get(PROXMOX_DEFAULT, ())
        if held and (offer := newest((held, *offered))) != held:
            draft.findings.append(held_back(f"{PROXMOX_DEFAULT} has moved on to {offer}", series))


def series_pin(versions: dict[str, str], limits: Limits | None = None) -> File:
    """Bar the other series, and leave the choice among the rest to the site's own pins."""
    stanzas = []
    for flavour, version in versions.items():
        admitted = [f"{series_of(version)}."]
        if limit := (limits or {}).get(flavour):
            admitted = [f"{major}." for major in range(OLDEST_MAJOR, limit[0])]
            admitted += [f"{limit[0]}.{minor}." for minor in range(limit[1] + 1)]
        stanzas.append(stanza(_packages(flavour), f"version /{_not_starting(admitted)}/", -1))
    return File(path=PATH, content=HEADER + "\n".join(stanzas))


def _keep_version(node: Node, versions: dict[str, str], draft: Draft) -> bool:
    """Prefer whichever version is installed, and before it one that this plan installs."""
    installed, own = DebKernels(node).metapackages, node.facts.own_files.get(PATH)
    frozen = "\n".join(stanza(_with_modules(each), FROZEN, INSTALLED) for each in versions)
    moving = "".join(
        stanza(_with_modules(flavour), f"version {_abi_pattern(version)}", BY_PLAN) + "\n"
        for flavour, version in versions.items()
        if version != installed.get(flavour)
    )
    file = File(path=PATH, content=HEADER + moving + frozen)
    if own and not moving and own.content.endswith(frozen):
        file = File(path=PATH, content=own.content)
    return add_pin(node, file, draft)


def _follow_modules(node: Node, flavours: tuple[str, ...], draft: Draft) -> bool:
    """Install the apt hook, or without `flavours` remove it. Returns whether that is a change."""
    if not flavours:
        present = [path for path in HOOK_PATHS if path in node.facts.own_files]
        draft.needs.discard += present
        return bool(present)
    calls = "".join(
        f"    admit linux-image-{each} '{_modules(each)}' \\\n        '{_with_modules(each)}'\n"
        for each in flavours
    )
    script = File(path=SCRIPT, mode="0755", content=ADMIT.replace("@CALLS@", calls))
    files = node.lacking(script, HOOK)
    draft.needs.files += files
    # What it admitted for one driver does not hold for another. A rollback puts this back too.
    if files or node.lacking(*(f for f in draft.needs.pins if f.path == path_of("driver"))):
        draft.needs.files.append(File(path=ADMITTED, content=HEADER))
    return bool(files)


def _packages(flavour: str) -> str:
    return " ".join(f"linux-{part}{flavour}" for part in PARTS)


def _modules(flavour: str) -> str:
    return f"^linux-modules-nvidia-[0-9]+(-server)?(-open)?-{modules_flavour(flavour)}$"


def _with_modules(flavour: str) -> str:
    return f"{_packages(flavour)} /{_modules(flavour)}/"


def _abi_pattern(version: str) -> str:
    return f"/^{'[-.]'.join(abi_of(version))}([^0-9]|$)/"


def _not_starting(prefixes: list[str]) -> str:
    """A pattern for versions that start with none of the prefixes: apt's have no negation."""
    follow: dict[str, set[str]] = {}
    for prefix in prefixes:
        for at, letter in enumerate(prefix):
            follow.setdefault(prefix[:at], set()).add(letter)
    ways = (f"{re.escape(start)}[^{''.join(sorted(rest))}]" for start, rest in follow.items())
    return f"^({'|'.join(ways)})"


def _limits(node: Node, versions: dict[str, str], driver: str) -> Limits:
    """Ubuntu's metapackages move from one series to the next, and so do Debian's backports."""
    last = builds_up_to("linux", driver)
    return {
        flavour: last
        for flavour, version in versions.items()
        if (node.facts.os.id == "ubuntu" or "~bpo" in version) and numbers(version)[:2] <= last
    }


def _check_held_back(
    node: Node, limit: HoldLimit, versions: dict[str, str], limits: Limits
) -> Iterator[Finding]:
    """Warn of newer kernels that the hold keeps out, by the node's current package lists."""
    own = node.facts.own_files.get(ADMITTED)
    admitted = own.content if own else HEADER
    has_run = admitted != HEADER  # the hook, which admits each kernel that has modules
    for flavour, version in versions.items():
        offer = newest((version, *node.facts.kernels.offered.get(f"linux-image-{flavour}", ())))
        if offer is None or offer == version:
            continue
        last = limits.get(flavour, numbers(version)[:2])
        if limit == "series" and numbers(offer)[:2] > last:
            cause = f"linux-image-{flavour} has moved on to {offer}, {UNKNOWN}"
            yield held_back(cause, series_of(version))
        elif limit == "modules" and has_run and _abi_pattern(offer) not in admitted:
            yield held_back(f"Kernel {offer} has no signed modules of the pinned driver", version)
