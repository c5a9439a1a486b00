"""The test image, and with a bundle all images that an engine must be given."""

import operator
import re
from collections.abc import Iterator

from provisioner.bundle import manifest
from provisioner.node.containers.daemons import full_name, qualified
from provisioner.outcome import Finding, error, warning
from provisioner.planning.bundle_index import BundleIndex
from provisioner.planning.containers.select import TITLES, is_missing
from provisioner.planning.model import Draft, Node
from provisioner.planning.platforms import platforms_of
from provisioner.settings.model import Settings
from provisioner.steps import Artifact, Images, Login, VerifyStep
from provisioner.survey.facts import Facts
from provisioner.survey.sections import Image
from provisioner.versions import branch_of, numbers
from provisioner.wording import listed

COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
ANOTHER_IMAGE = "Set provision_test_image to one with an older CUDA, or leave it at its default."
FOLDER = "images"
# An engine keeps an image unpacked, and while it loads one, or for good, also as it came.
STORED = 3.5
# Podman copies an archive that comes through a pipe, and then unpacks the copy.
TEMPORARY = 2


def login_for(node: Node, engine: str) -> Login | None:
    registry = qualified(node.settings.test_image).partition("/")[0]
    if (engine, registry) == ("docker", "docker.io"):
        registry = "https://index.docker.io/v1/"
    secret = node.settings.registry_login
    return Login(registry=registry, secret=secret) if secret else None


def copy_without_digest(facts: Facts) -> Image | None:
    """`docker save` and `docker load` keep an image's tags and drop its digests."""
    copy = facts.engines.docker.image
    return copy if copy and not (copy.exact or copy.digests) and copy.tags else None


def image_for(node: Node, engine: str) -> str:
    image = node.settings.test_image
    if engine != "docker":
        return qualified(image)
    copy = copy_without_digest(node.facts)
    return copy.tags[0] if copy and image.endswith(f"@{copy.id}") else image


def check_digest(node: Node) -> Iterator[Finding]:
    copy, image = copy_without_digest(node.facts), node.settings.test_image
    if copy is None:
        return
    proven = image.endswith(f"@{copy.id}")
    outcome = "Its id is that digest, so it runs by its tag" if proven else "It is pulled again"
    yield warning(
        "image-digest-lost",
        f"Docker has {copy.tags[0]} without the test image's digest, as after `docker load`. "
        f"{outcome}.",
        digest_fix(copy),
    )


def digest_fix(copy: Image) -> str:
    return (
        f"If the id {copy.id} is the one that you saved, set provision_test_image: {copy.tags[0]}"
    )


def check_cuda(node: Node, engine: str, driver: str | None) -> Iterator[Finding]:
    """Check the test image's CUDA: by its own requirement if Docker has it, else by its name."""
    toolkit, image = node.catalog.toolkit, node.settings.test_image
    copy = node.facts.engines.docker.image if engine == "docker" else None
    named = re.search(r"(?:^|/)nvidia/cuda:(\d{1,3})\.", image)
    requirement = copy.requirement if copy and copy.exact else named and f"cuda>={named[1]}.0"
    needed = re.search(r"cuda>=((\d{1,3})[\d.]*)", requirement or "")
    if not (requirement and needed):
        return
    cuda = toolkit.cuda_by_branch.get(branch_of(driver or ""))
    if driver and cuda and not _is_met(requirement, {"cuda": cuda, "driver": driver}):
        yield error(
            "image-needs-newer-driver",
            f"The test image {image} needs CUDA {needed[1]}, and driver {driver} serves {cuda}.",
            f"{ANOTHER_IMAGE} Or raise provision_driver_version.",
        )
    old = [gpu.address for gpu in node.facts.gpus if gpu.device_id < toolkit.first_turing_id]
    if old and int(needed[2]) >= toolkit.first_cuda_without_volta:
        message = f"CUDA {needed[1]} of the test image has no code for the GPU at {listed(old)}."
        yield warning("image-needs-newer-driver", message, ANOTHER_IMAGE)


def _is_met(requirement: str, have: dict[str, str]) -> bool:
    """A space means 'or', and a comma 'and'. A brand or an architecture is taken to fit."""

    def holds(term: str) -> bool:
        match = re.fullmatch(r"(cuda|driver)(>=|<=|!=|>|<|=)(\d{1,4}(?:\.\d{1,4})*)", term)
        return not match or bool(COMPARISONS[match[2]](numbers(have[match[1]]), numbers(match[3])))

    return any(all(map(holds, choice.split(","))) for choice in requirement.split())


def image_names(settings: Settings) -> tuple[str, ...]:
    """The images that a node needs from a bundle, each once and the test image first."""
    names: dict[str, str] = {}
    more = (name for each in platforms_of(settings) for name in each.images(settings))
    for name in (settings.test_image, *settings.bundle_images, *more):
        names.setdefault(full_name(name), name)
    return tuple(names.values())


def is_held(image: manifest.Image, digests: tuple[str, ...]) -> bool:
    """Whether the engine has the image. `digests` are those that it knows by the image's name.

    A name with a digest in it cannot be out of date.
    """
    own = {f"sha256:{image.config}", f"sha256:{image.manifest}"}
    return bool(digests) if "@" in image.name else not own.isdisjoint(digests)


def artifacts(bundle_index: BundleIndex, images: list[manifest.Image]) -> list[Artifact]:
    blobs = dict.fromkeys(blob for image in images for blob in _blobs(image))
    return [bundle_index.artifact(blob, f"{FOLDER}/{blob}") for blob in blobs]


def plan_images(node: Node, step: VerifyStep, draft: Draft) -> VerifyStep:
    """With a bundle, have the engine load its images from there, since it may pull none."""
    bundle_index, engine = node.bundle, step.engine.name
    if bundle_index is None:
        return step
    names = image_names(node.settings)
    # A node that is only verified gets what its test needs, and no more.
    due = names[: 1 if step.tests else 0] if node.facts.site.image_manager else names
    loads = [image for name in due if (image := _to_load(node, bundle_index, engine, name, draft))]
    for_test, tests = [each for each in loads if each.name == names[0]], step.tests
    pause = _pause(node, bundle_index, draft) if engine == "crio" and tests else []
    if pause is None:
        tests = {}
    for_test += pause or ()
    others = [each for each in loads if each not in for_test]
    if loads := for_test + others:
        _plan_load(node, bundle_index, engine, loads, draft)
    return step.model_copy(
        update={
            "tests": tests,
            "engine": step.engine.model_copy(update={"pulls": False, "login": None}),
            "images": Images(names=names, for_test=tuple(for_test), others=tuple(others)),
        }
    )


def _blobs(image: manifest.Image) -> tuple[str, ...]:
    return image.manifest, image.config, *image.layers


def _is_whole(bundle_index: BundleIndex, image: manifest.Image) -> bool:
    return all(map(bundle_index.holder, _blobs(image)))


def _digests(node: Node, engine: str, name: str) -> tuple[str, ...] | None:
    """None if the survey cannot tell: the engine was down, or no bundle was given to it."""
    facts = node.facts
    store = (facts.stores or {}).get(engine)
    if store and name in store.images:
        return store.images[name]
    if engine == "docker" and facts.docker.daemon and name == node.settings.test_image:
        copy = facts.engines.docker.image
        return (copy.id,) if copy and copy.exact else ()
    return () if is_missing(facts, engine) else None


def _to_load(
    node: Node, bundle_index: BundleIndex, engine: str, name: str, draft: Draft
) -> manifest.Image | None:
    machine, digests = node.facts.os.machine, _digests(node, engine, name)
    image = bundle_index.image(name, machine)
    if image and _is_whole(bundle_index, image):
        return None if is_held(image, digests or ()) else image
    if digests is None:
        draft.findings.append(
            warning(
                "image-unchecked",
                f"The image {name} cannot come from {bundle_index.title}, and the survey does not "
                f"show whether {TITLES[engine]} has it.",
                "If it does not, make a bundle that has the image.",
            )
        )
    elif image and not digests:
        draft.findings.append(bundle_index.inherits(f"the image {name}"))
    elif not digests:
        where = f"neither on the node nor in {bundle_index.title}"
        draft.findings.append(bundle_index.lacks(f"The image {name} for {machine} is {where}."))
    return None


def _pause(node: Node, bundle_index: BundleIndex, draft: Draft) -> list[manifest.Image] | None:
    """CRI-O would pull its pause image for the test's pod. None if that cannot be prevented."""
    store = (node.facts.stores or {}).get("crio")
    if not (store and store.pause) or store.images.get(store.pause):
        return []
    image = bundle_index.image(store.pause, node.facts.os.machine)
    if image and _is_whole(bundle_index, image) and "@" not in image.name:
        return [image]
    message = f"No test container runs: CRI-O would have to pull its pause image, {store.pause}."
    fix = "Add it to provision_bundle_images and to a bundle. CRI-O must name it by a tag."
    draft.findings.append(warning("test-container-skipped", message, fix))
    return None


def _plan_load(
    node: Node, bundle_index: BundleIndex, engine: str, images: list[manifest.Image], draft: Draft
) -> None:
    names, store = listed(image.name for image in images), (node.facts.stores or {}).get(engine)
    if store and not store.can_load:
        draft.findings.append(
            error(
                "image-loader-missing",
                f"CRI-O cannot load {names} by itself, and the node has neither podman nor skopeo.",
                "Install one of them on the node.",
            )
        )
    draft.change("image-load", f"Load {names} from {bundle_index.title}")
    size, room = _size(bundle_index, images), draft.needs.room
    room["/var/cache"] += size
    known = store and store.root in node.facts.site.disks
    room[store.root if store and known else "/var/lib"] += int(size * STORED)
    if engine in ("podman", "crio"):
        room["/var/tmp"] += TEMPORARY * max(_size(bundle_index, [image]) for image in images)


def _size(bundle_index: BundleIndex, images: list[manifest.Image]) -> int:
    return sum(each.size for each in artifacts(bundle_index, images))
