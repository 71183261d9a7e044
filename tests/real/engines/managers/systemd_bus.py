"""A user manager for the real systemctl to talk to: `python systemd_bus.py SOCKET UNIT_FILE LOG`.

It runs one unit, from the `ExecStart=` that it saw at the last reload, as systemd does.
"""

import os
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

from jeepney import DBusAddress, HeaderFields, Parser, new_error, new_method_return, new_signal

MANAGER = DBusAddress("/org/freedesktop/systemd1", interface="org.freedesktop.systemd1.Manager")
JOB = "/org/freedesktop/systemd1/job/1"


class Unit:
    def __init__(self, path, log):
        self.path, self.log, self.process, self.invocation = path, log, None, b""
        self.reload()

    def reload(self):
        self.drop_ins = sorted(self.path.parent.glob(f"{self.path.name}.d/*.conf"))
        text = "\n".join(path.read_text() for path in [self.path, *self.drop_ins]).replace("\\\n", " ")
        self.argv = shlex.split(re.findall(r"(?m)^ExecStart=(.*)", text)[-1])

    def restart(self):
        if self.process:
            self.process.terminate()
            self.process.wait()
        with self.log.open("wb") as log:
            self.process, self.invocation = subprocess.Popen(self.argv, stdout=log, stderr=log), os.urandom(16)

    def properties(self):
        status = self.process and self.process.poll()
        states = ("failed", "failed") if status else ("active", "running") if self.process else ("inactive", "dead")
        return {
            "Id": ("s", self.path.name),
            "LoadState": ("s", "loaded"),
            "ActiveState": ("s", states[0]),
            "SubState": ("s", states[1]),
            "Result": ("s", "exit-code" if status else "success"),
            "ExecMainStatus": ("i", status or 0),
            "InvocationID": ("ay", self.invocation),
            "FragmentPath": ("s", str(self.path)),
            "DropInPaths": ("as", [str(path) for path in self.drop_ins]),
            "NeedDaemonReload": ("b", False),
        }


def replies(call, unit):
    member, path = call.header.fields[HeaderFields.member], call.header.fields[HeaderFields.path]
    object_path = f"{MANAGER.object_path}/unit/{unit.path.name.replace('.', '_2e')}"
    if member == "GetAll":
        known = unit.properties() if path == object_path else {"LoadState": ("s", "not-found")}
        return [new_method_return(call, "a{sv}", (known,))]
    if member == "Get":
        return [new_method_return(call, "v", (unit.properties()[call.body[1]],))]
    if member == "GetUnit":
        return [new_method_return(call, "o", (object_path,))]
    if member == "RestartUnit":
        unit.restart()
        done = new_signal(MANAGER, "JobRemoved", "uoss", (1, JOB, unit.path.name, "done"))
        return [new_method_return(call, "o", (JOB,)), done]
    if member == "Reload":
        unit.reload()
    if member in ("Reload", "ResetFailedUnit", "Subscribe"):
        return [new_method_return(call)]
    return [new_error(call, "org.freedesktop.DBus.Error.UnknownMethod", "s", (f"The stand-in has no {member}",))]


def serve(connection, unit):
    stream = connection.makefile("rwb", buffering=0)
    greetings = {b"AUTH": b"DATA", b"DATA": b"OK " + b"0" * 32, b"NEGO": b"ERROR"}
    while (line := stream.readline().lstrip(b"\0")) and not line.startswith(b"BEGIN"):
        stream.write(greetings[line[:4]] + b"\r\n")
    parser, serial = Parser(), 0
    while received := connection.recv(65536):
        for call in parser.feed(received):
            for reply in replies(call, unit):
                serial += 1
                reply.header.fields[HeaderFields.sender] = "org.freedesktop.systemd1"
                connection.sendall(reply.serialise(serial))


if __name__ == "__main__":
    only_unit = Unit(Path(sys.argv[2]), Path(sys.argv[3]))
    with socket.create_server(sys.argv[1], family=socket.AF_UNIX) as listener:
        while True:
            with listener.accept()[0] as client:
                serve(client, only_unit)
