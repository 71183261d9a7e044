"""serve.py PORT COMMAND...: leave a server running in the background, and return once it listens."""

import socket
import subprocess
import sys
import time


def main() -> None:
    port, *command = sys.argv[1:]
    server = subprocess.Popen(command, start_new_session=True)
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", int(port))) == 0:
                return
        time.sleep(0.05)
    sys.exit(f"The server ended with status {server.returncode} before it listened.")


if __name__ == "__main__":
    main()
