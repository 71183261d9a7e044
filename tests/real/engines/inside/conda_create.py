"""Create a conda-forge environment with py-rattler, where no conda client is on PATH: conda_create.py FOLDER SPEC..."""

import asyncio
import os
import sys

import rattler


async def create(folder, specs):
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(sys.argv[1], sys.argv[2:]))
    # rattler's threads can crash the interpreter while it shuts down.
    os._exit(0)
