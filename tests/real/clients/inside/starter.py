"""The sandbox's first process: starts the commands that arrive on stdin, one JSON line each.

It refuses to start any where there is a network besides loopback.
"""

import json
import socket
import subprocess
import sys
from pathlib import Path


def start(order: dict) -> dict:
    with Path(order["stdout"]).open("wb") as stdout, Path(order["stderr"]).open("wb") as stderr:
        process = subprocess.Popen(
            order["argv"], cwd=order["cwd"], env=order["env"], stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
        )
    try:
        return {"status": process.wait(order["wait_s"])}
    except subprocess.TimeoutExpired:
        process.kill()
        return {"status": None}


def main() -> None:
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"]:
        sys.exit(f"The network has more than loopback: {interfaces}")
    print("ready", flush=True)
    for line in sys.stdin:
        print(json.dumps(start(json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
