"""provision bundle create"""

from pathlib import Path
from typing import Any

import click

from provisioner.cli.bundle_request import FROM_SURVEY, REPO_MAP
from provisioner.cli.options import SHARED, UPGRADE, Request, with_options

PATH = click.Path(path_type=Path)
OPTIONS = (
    click.option("-o", "--output", required=True, type=PATH, metavar="FILE", help="The bundle."),
    FROM_SURVEY,
    click.option(
        "--request",
        "requests",
        multiple=True,
        type=PATH,
        metavar="FILE",
        help="Take the nodes from `bundle request`. May repeat.",
    ),
    click.option(
        "--target",
        "targets",
        multiple=True,
        metavar="NODE",
        help="A node that is not installed yet, as os=ubuntu24.04,arch=x86_64,kernel=latest,"
        "gpu=H100. May repeat.",
    ),
    REPO_MAP,
    click.option(
        "--key",
        "keys",
        multiple=True,
        type=PATH,
        metavar="FILE",
        help="Trust this OpenPGP key for the nodes' repositories. May repeat.",
    ),
    click.option("--package", "packages", multiple=True, metavar="NAME", help="Add a package."),
    click.option("--image", "images", multiple=True, metavar="NAME", help="Add an image."),
    click.option("--file", "files", multiple=True, metavar="PATH|URL", help="Add a file."),
    click.option(
        "--controller",
        "controllers",
        multiple=True,
        metavar="PYTHON,ARCH",
        help="Add provision for a controller, as 3.12,x86_64.  [default: the one that surveyed]",
    ),
    click.option("--sign", type=PATH, metavar="KEY", help="Sign it with this SSH key."),
    click.option("--since", type=PATH, metavar="BUNDLE", help="Leave out what this bundle has."),
    click.option("--split", metavar="SIZE", help="Write parts of at most this size, as 4G."),
    click.option(
        "--cache",
        type=PATH,
        metavar="DIR",
        help="Keep downloads here.  [default: ~/.cache/provision]",
    ),
    click.option(
        "--cache-limit",
        default="20G",
        metavar="SIZE",
        help="Beyond this, drop the downloads that were used longest ago.  [default: 20G]",
    ),
)


@click.command()
@with_options(*OPTIONS, UPGRADE, *SHARED)
def create(**values: Any) -> int:
    """Download all that the nodes need into one file.

    The nodes are those of an inventory, live or as surveyed earlier, or those of --request and
    --target. It needs no root.
    """
    from provisioner.cli.bundle_making import Order, make

    order = Order(**{name: values.pop(name) for name in Order.__dataclass_fields__})
    make(order, Request.of(values))
    return 0
