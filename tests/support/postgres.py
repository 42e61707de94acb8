"""A real, temporary PostgreSQL server on a free port."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

_KEPT = 4  # Databases. No test uses more at once.


def _programs() -> Path:
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        raise RuntimeError("PostgreSQL's initdb was not found. On Debian: apt install postgresql")
    return found[-1].resolve().parent


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Postgres:
    """`with Postgres() as server: url = server.new_database()`"""

    def __init__(self) -> None:
        self.password = secrets.token_hex(12)
        self._programs = _programs()
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        self._folder = Path(tempfile.mkdtemp(prefix="pleat-postgres-"))
        self._port = _free_port()
        self._databases: list[str] = []

    def __enter__(self) -> "Postgres":
        (self._folder / "password").write_text(self.password)
        if self._user:
            shutil.chown(self._folder, self._user)
            shutil.chown(self._folder / "password", self._user)
        self._run("initdb", "--no-sync", "-Upleat", "-Apassword", "--pwfile=password", "-EUTF8")
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self._folder)

    def new_database(self) -> str:
        name = f"test_{secrets.token_hex(6)}"
        server = f"postgresql://pleat:{self.password}@127.0.0.1:{self._port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
            # Deleting hundreds at the end takes minutes, once their files have reached the disk.
            self._databases.append(name)
            if len(self._databases) > _KEPT:
                connection.execute(f"DROP DATABASE {self._databases.pop(0)} WITH (FORCE)")
        return f"{server}/{name}"

    @contextmanager
    def behind_pgbouncer(self, url: str) -> Iterator[str]:
        """Yield the database's URL through PgBouncer, in transaction mode with a small pool."""
        port = _free_port()
        (self._folder / "users").write_text(f'"pleat" "{self.password}"\n')
        (self._folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users\npool_mode = transaction\n"
            "default_pool_size = 3\nserver_round_robin = 1\n"
        )
        program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
        command = [program, "-q", *(["-u", self._user] if self._user else []), "pgbouncer.ini"]
        with subprocess.Popen(command, cwd=self._folder) as process:
            try:
                while process.poll() is None:
                    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                        break
                    time.sleep(0.02)
                yield url.replace(f":{self._port}/", f":{port}/")
            finally:
                process.kill()

    def start(self) -> None:
        # The tests end processes, never the machine, so nothing needs to reach the disk.
        options = f"-p {self._port} -h 127.0.0.1 -k '' -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log=log", "-o", options)

    def crash(self) -> None:
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    @contextmanager
    def down(self) -> Iterator[None]:
        self.crash()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Connections stay open, and nothing answers."""
        main = psutil.Process(int((self._folder / "data/postmaster.pid").read_text().split()[0]))
        main.send_signal(signal.SIGSTOP)
        processes = [main, *main.children()]
        try:
            for process in processes:
                process.send_signal(signal.SIGSTOP)
            yield
        finally:
            for process in reversed(processes):
                process.send_signal(signal.SIGCONT)

    def _run(self, program: str, *arguments: str) -> None:
        # Not subprocess's own `user`, which takes a true fork: that crashes once gRPC has started.
        become = ["runuser", "-u", self._user, "--"] if self._user else []
        subprocess.run(
            [*become, self._programs / program, "-D", "data", *arguments],
            cwd=self._folder,
            check=True,
            stdout=subprocess.DEVNULL,
        )
