"""Create a conda environment from conda-forge with no conda client: rattler_create.py PREFIX PACKAGE..."""

import asyncio
import sys

import rattler


async def create(prefix: str, packages: list[str]) -> None:
    specs = [rattler.MatchSpec(package, strict=False) for package in packages]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create(sys.argv[1], sys.argv[2:]))
