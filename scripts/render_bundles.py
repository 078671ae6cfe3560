"""How much of a checkout of community-operators-prod the extension operator can read and render.

    python scripts/render_bundles.py CHECKOUT [--no-catalogs]

For each package under operators/ it renders the bundle folder with the highest version, in the first install mode that
the bundle supports. Then it loads each catalog under catalogs/. No cluster is needed, so nothing is applied.
It exits with 1 if less than 97% render, or if a catalog does not load.
"""

import argparse
import sys
from pathlib import Path

from semver import Version

from upwell import Failure
from upwell.content import read_folder
from upwell.operators.extension.bundle.parse import BUNDLE
from upwell.operators.extension.bundle.phases import Phases
from upwell.operators.extension.bundle.render import Target, render
from upwell.operators.extension.catalog.parse import CATALOG
from upwell.operators.extension.versions import Rank, rank_of

GOAL = 0.97
TARGET = Target(namespace="operators", labels={}, annotations={})
CONFIGS = {
    "AllNamespaces": {},
    "OwnNamespace": {"watchNamespace": TARGET.namespace},
    "SingleNamespace": {"watchNamespace": "apps"},
}


def newest_bundles(checkout: Path) -> list[Path]:
    def rank(folder: Path) -> Rank:
        try:
            version = Version.parse(folder.name.removeprefix("v"), optional_minor_and_patch=True)
        except ValueError:
            version = Version(0)
        return rank_of(version, version.build)

    packages = sorted((checkout / "operators").iterdir())
    versions = ([each.parent for each in sorted(package.glob("*/manifests"))] for package in packages)
    return [max(folders, key=rank) for folders in versions if folders]


def rendered(folder: Path) -> Phases:
    bundle = BUNDLE.parse(read_folder(folder, ".", wanted=BUNDLE.wanted))
    return render(bundle, TARGET, CONFIGS[bundle.csv.install_modes[0]])


def report_bundles(checkout: Path) -> bool:
    folders, failed = newest_bundles(checkout), 0
    for folder in folders:
        try:
            rendered(folder)
        except Failure as error:
            failed += 1
            print(f"{folder.parent.name}/{folder.name}: {error.reason}: {error.message}")
    share = 1 - failed / len(folders)
    print(f"{len(folders) - failed} of {len(folders)} newest bundles render: {share:.1%}")
    return share >= GOAL


def report_catalogs(checkout: Path) -> bool:
    all_load = True
    for folder in sorted(checkout.glob("catalogs/*/")):
        try:
            index = CATALOG.parse(read_folder(folder, ".", wanted=CATALOG.wanted))
        except Failure as error:
            all_load = False
            print(f"catalog {folder.name}: {error.reason}: {error.message}")
            continue
        bundles = sum(len(package.bundles) for package in index.packages.values())
        print(f"catalog {folder.name}: {len(index.packages)} packages, {bundles} bundles")
        for problem in index.problems:
            print(f"  left out: {problem}")
    return all_load


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--no-catalogs", action="store_true")
    arguments = parser.parse_args()
    if not any(arguments.checkout.glob("operators/*/*/manifests")):
        parser.error(f"{arguments.checkout} has no operators/PACKAGE/VERSION/manifests")
    results = [report_bundles(arguments.checkout), arguments.no_catalogs or report_catalogs(arguments.checkout)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
