"""Runs OpenSSH's server on a loopback port, with keys and a home folder of its own."""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

SSHD = shutil.which("sshd", path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin")


@dataclass(frozen=True)
class SshServer:
    folder: Path
    port: int

    @property
    def home(self) -> Path:
        return self.folder / "home"

    def prefix(self, port: int | None = None, *options: str) -> str:
        """Returns a --via for it. `port` is that of a relay in front of it."""
        words = ["ssh", "-F", str(self.folder / "client"), "-p", str(port or self.port)]
        return shlex.join([*words, *options, "board"])


@contextlib.contextmanager
def ssh_server(folder: Path, variables: Mapping[str, str]) -> Iterator[SshServer]:
    """Serves logins that print a banner on stdout, and then have these `variables`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        server = SshServer(folder, free.getsockname()[1])
    server.home.mkdir()
    for key in ("host", "user"):
        subprocess.check_call(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key])
    (folder / "known").write_text(f"board {(folder / 'host.pub').read_text()}")
    exports = " ".join(shlex.quote(f"{name}={value}") for name, value in variables.items())
    (folder / "login").write_text(
        f"export HOME={shlex.quote(str(server.home))} {exports}; cd\n"
        "printf 'Welcome!\\n{\"type\": 1}\\nLast login: '; echo 'Your quota is low' >&2\n"
        'exec sh -c "$SSH_ORIGINAL_COMMAND"\n'
    )
    (folder / "client").write_text(
        f"Host board\nHostName 127.0.0.1\nHostKeyAlias board\nIdentityFile {folder}/user\n"
        f"UserKnownHostsFile {folder}/known\nIdentitiesOnly yes\nIdentityAgent none\n"
    )
    (folder / "server").write_text(
        f"ListenAddress 127.0.0.1:{server.port}\nHostKey {folder}/host\nPidFile none\n"
        f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nPasswordAuthentication no\n"
        f"KbdInteractiveAuthentication no\nSetEnv HOME={server.home}\n"
        f"ForceCommand sh {folder}/login\n"
    )
    if os.geteuid() == 0:  # As root it insists on this folder, which its service would make.
        Path("/run/sshd").mkdir(exist_ok=True)
    words = [str(SSHD), "-D", "-f", str(folder / "server"), "-E", str(folder / "log")]
    with subprocess.Popen(words) as process:
        try:
            while not _is_listening(server.port):
                if process.poll() is not None:
                    raise RuntimeError((folder / "log").read_text())
                time.sleep(0.02)
            yield server
        finally:
            process.terminate()


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
