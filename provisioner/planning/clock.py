"""A clock that is wrong, which makes certificates and signatures seem invalid."""

import re

from provisioner.outcome import Finding, error

CODE = "clock-wrong"
# MUNGE and Kerberos give up at five minutes.
TOO_FAR = 300
FIX = "Turn time synchronisation on (`timedatectl set-ntp true`), on whichever is wrong."
# As apt, sqv, gpgv, GnuTLS, OpenSSL, curl, rpm and Go put it.
TOO_EARLY = (
    r"not valid yet|not yet valid|not yet activated|[Nn]ot live until|seconds? in the future"
    r"|\(time warp|is not alive.*[Nn]ot live"
)
TOO_LATE = r"is expired|has expired|expired certificate|Expired on|EXPKEYSIG|is not live"


def describe(offset: int) -> str:
    minutes = round(abs(offset) / 60)
    amount = f"{minutes:,} minutes" if minutes > 1 else f"{round(abs(offset), -1)} s"
    way = "ahead of" if offset > 0 else "behind"
    return f"The node's clock is about {amount} {way} this machine's."


def blamed(finding: Finding, offset: int | None) -> Finding:
    """In place of an error that a clock explains. `offset` is the node's, where that is known."""
    if finding.code == CODE or finding.severity != "error":
        return finding
    early, late = (re.search(each, finding.message) for each in (TOO_EARLY, TOO_LATE))
    if offset is not None and abs(offset) >= TOO_FAR and (early or (late and offset > 0)):
        return error(CODE, f"{describe(offset)} {finding.message}", FIX)
    if early and not late:
        doubt = "By the node's clock, this is dated in the future."
        fix = "Compare `date -u` on the node, on the server and on this machine. " + FIX
        return error(CODE, f"{doubt} {finding.message}", fix)
    return finding
