"""Our order of versions, against that of the real rpm and dpkg."""

import itertools
import random
import subprocess

import pytest

from provisioner.versions import newest, newest_kernel, newest_rpm

RPM_KERNELS = [
    *("4.18.0-553.el8_10", "4.18.0-553.5.1.el8_10", "4.18.0-553.16.1.el8_10"),
    *("4.18.0-553.el8_10.0.1", "4.18.0-513.24.1.el8_9", "5.14.0-503.el9", "5.14.0-503.1.1.el9_5"),
    *("5.15.0-300.163.18.el9uek", "5.15.0-300.163.18.1.el9uek", "6.12.0-55.9.1.el10_0"),
]
DEB_KERNELS = [
    *("6.8.0-51-generic", "6.8.0-100-generic", "6.14.0-1007-azure-nvidia", "6.8.0-1065-azure"),
    *("6.12.9-amd64", "6.12.57+deb13-amd64", "6.12.57+deb13+1-amd64", "6.14.8-2-pve"),
]
DEBS = [
    *("580.65.06-0ubuntu1", "580.65.06-0ubuntu0.24.04.1", "580.126.09-1ubuntu1", "1:4.4.1-1"),
    *("1.18.1-1", "1.18.1+dfsg-0lambda0.22.04.1", "1.19.0~rc.1-1", "1.19.0-1", "5.15.0.1118.116"),
    *("535.216.01-1~deb12u1", "535.216.01-1"),
]


def made_up(letters, count):
    rng = random.Random(13)

    def part():
        return rng.choice("0129") + "".join(rng.choices(letters, k=rng.randrange(5)))

    return [f"{rng.choice(('', '', '0:', '1:'))}1.{part()}-{part()}" for _ in range(count)]


def rpm_says_newer(pairs):
    script = "".join(f"print(rpm.ver('{a}') > rpm.ver('{b}') and 'y' or 'n')\n" for a, b in pairs)
    argv = ["rpm", "--eval", "%{lua: load(io.read('a'))()}"]
    said = subprocess.run(argv, input=script, capture_output=True, text=True, check=True).stdout
    return [letter == "y" for letter in said if letter in "yn"]


def dpkg_says_newer(pairs):
    compare = ("dpkg", "--compare-versions")
    return [subprocess.run([*compare, a, "gt", b]).returncode == 0 for a, b in pairs]


def disagreements(pairs, says_newer, pick):
    """Of two that rank alike, `newest` takes the first."""
    verdicts = zip(pairs, says_newer(pairs), strict=True)
    return [(a, b) for (a, b), newer in verdicts if a != b and (pick(b, a) == a) != newer]


def test_rpms_are_in_rpms_order():
    versions = [*RPM_KERNELS, "3:580.65.06-1.el9", "3:580.65.06-1.1.el9"]
    pairs = list(itertools.permutations(versions + made_up("001ab._+~^", 70), 2))
    assert disagreements(pairs, rpm_says_newer, lambda *two: newest_rpm(two)) == []


def test_debs_are_in_dpkgs_order():
    pairs = [*itertools.combinations(DEBS, 2), *itertools.pairwise(made_up("001ab.+~", 60))]
    assert disagreements(pairs, dpkg_says_newer, lambda *two: newest(two)) == []


@pytest.mark.parametrize("ending", [".x86_64", ".aarch64+64k"])
def test_els_kernels_are_in_rpms_order(ending):
    def pick(*two):
        return newest_kernel(each + ending for each in two).removesuffix(ending)

    assert disagreements(list(itertools.permutations(RPM_KERNELS, 2)), rpm_says_newer, pick) == []


def test_debians_and_ubuntus_kernels_are_in_dpkgs_order():
    pairs = list(itertools.combinations(DEB_KERNELS, 2))
    assert disagreements(pairs, dpkg_says_newer, lambda *two: newest_kernel(two)) == []


@pytest.mark.parametrize("highest", [newest, newest_rpm])
def test_a_number_of_thousands_of_digits_is_compared(highest):
    assert highest(["9" * 5000, "1.0"]) == "9" * 5000
