"""provision image build"""

import re
import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from provisioner.cli.options import with_options
from provisioner.cli.verbs import AnyOrder
from provisioner.node.containers.daemons import qualified
from provisioner.report.text import printable
from provisioner.settings.types import IMAGE_NAME

if TYPE_CHECKING:
    from provisioner.imaging.recipes import Base, Recipe

# By the rule of registries, only the host and the tag may have capitals.
TAG = r"([A-Za-z0-9][\w.-]*(:\d+)?/)?[a-z0-9]+(([./]|__?|-+)[a-z0-9]+)*(:\w[\w.-]{0,127})?"


def _matching(pattern: str, expected: str) -> Callable[[click.Context, click.Parameter, Any], Any]:
    def check(_: click.Context, __: click.Parameter, given: Any) -> Any:
        for value in given if isinstance(given, tuple) else ([given] if given is not None else []):
            if not re.fullmatch(pattern, value, re.ASCII):
                raise click.BadParameter(f"{value!r:.80} is not {expected}.")
        return given

    return check


COMMON = (
    click.option(
        "--base",
        required=True,
        metavar="IMAGE",
        callback=_matching(IMAGE_NAME, "an image's name"),
        help="The image to start from.",
    ),
    click.option(
        "-t",
        "--tag",
        required=True,
        metavar="IMAGE",
        callback=_matching(TAG, "a name such as registry.example/team/image:1"),
        help="The new image's name, with its registry.",
    ),
    click.option("--push/--no-push", default=True, help="Push it there.  [default: push]"),
    click.option(
        "--engine", type=click.Choice(["docker", "podman"]), help="[default: the one found]"
    ),
)


@click.command()
@with_options(*COMMON)
@click.option(
    "--cuda",
    metavar="VERSION",
    callback=_matching(r"1[1-9]\.\d", "a version from 11.0 on, such as 12.8"),
    help="[default: 12.8, or the last 11 for an older Ubuntu]",
)
@click.option("--repo", metavar="URL", help="A mirror, as in provision_driver_repo_url.")
@click.option("--fingerprint", multiple=True, help="Of that mirror's key, if it is not NVIDIA's.")
def cdsw(cuda: str | None, repo: str | None, fingerprint: tuple[str, ...], **common: Any) -> int:
    """A CDSW engine with CUDA and cuDNN."""
    from provisioner.builder.request import settings_from
    from provisioner.platforms.cdsw.recipe import recipe

    mirror = {"driver_repo_url": repo} if repo else {}
    settings = settings_from({"driver_repo_key_fingerprint": fingerprint} | mirror)
    url, keys = settings.driver_repo_url, settings.driver_repo_key_fingerprint
    return _build(lambda base: recipe(base, cuda, url, keys), **common)


@click.command()
@with_options(*COMMON)
@click.option(
    "--archive",
    required=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="MLNX_OFED_LINUX-....tgz, for the base's system.",
)
def mofed(archive: Path, **common: Any) -> int:
    """An image with MLNX_OFED's user space."""
    from provisioner.imaging import recipes

    recipes.folder_of(archive)  # refuses a bad archive before the base is pulled
    return _build(lambda base: recipes.recipe(base, archive), **common)


@click.command()
@with_options(*COMMON)
@click.option(
    "--package",
    "packages",
    multiple=True,
    metavar="NAME",
    callback=_matching(r"[A-Za-z0-9][\w.+-]*[\w+]", "a package's name"),
    help="Add a package, such as cm-ml-distdeps. May repeat.",
)
@click.option(
    "--repo-file",
    "files",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A repository's entry or key, such as cm.repo, for the build alone. May repeat.",
)
def bright(packages: tuple[str, ...], files: tuple[Path, ...], **common: Any) -> int:
    """Bright's light image, with environment-modules."""
    from provisioner.platforms.bright import recipe as bright_recipe

    return _build(lambda base: bright_recipe.recipe(base, packages, files), **common)


def _build(
    recipe_for: Callable[["Base"], "Recipe"], base: str, tag: str, push: bool, engine: str | None
) -> int:
    from provisioner.imaging.engine import Engine

    if push and qualified(tag).startswith("docker.io/") and not tag.startswith("docker.io/"):
        raise click.UsageError(
            f"{tag} names no registry, and would be pushed to Docker Hub. Start it with your "
            "registry, or with docker.io/ if you mean that, or give --no-push."
        )
    # SIGTERM must remove the build's container as Ctrl-C does: it can hold a password.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    builder = Engine(engine, lambda line: click.echo(printable(line), err=True))
    found = builder.base(base)
    recipe = recipe_for(found)
    click.echo(f"Building {tag} from {base}", err=True)
    builder.build(found, recipe, tag)
    if push:
        builder.push(tag)
    click.echo(f"Built{' and pushed' if push else ''} {tag}.")
    click.echo(recipe.next_steps.format(image=tag))
    return 0


@click.group(cls=AnyOrder, commands=[bright, cdsw, mofed], subcommand_metavar="KIND [OPTIONS]")
def build() -> None:
    """Build a platform's image with Docker or Podman here, and push it."""


@click.group(cls=AnyOrder, commands=[build])
def image() -> None:
    """Build the images that the platforms use."""
