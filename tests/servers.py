"""Real PostgreSQL, MySQL and MariaDB servers, on unix sockets only, and DuckDB with their face."""

import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

from nlsql.engines.copy.database import copy_database

from support import BIRD, ROOT, make_database, require

PASSWORD = "hunter2@/#?é"
BIRD_DATABASES = ("student_club", "superhero", "toxicology")
_PATIENCE_SECONDS = 60
_PROGRAMS = os.pathsep.join(
    [str(ROOT / "build/pgbouncer/usr/sbin"), "/usr/sbin", *os.get_exec_path()]
)


class Server:
    """`reader` can only read, and needs a password. The administrator needs none."""

    def __init__(self, folder):
        self.folder = folder
        self._process = None

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                self.command(), stdout=log, stderr=log, cwd=self.folder, **self.account
            )
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                return self.connect().close()
            except self.driver.OperationalError:
                is_starting = self._process.poll() is None and time.monotonic() < deadline
                assert is_starting, (self.folder / "log").read_text()
                time.sleep(0.05)

    def stop(self):
        if self._process:
            self._process.send_signal(self.stop_signal)
            try:
                self._process.wait(_PATIENCE_SECONDS)
            finally:
                self._process.kill()

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def run(self, database, *statements):
        """Runs statements as the administrator, and returns the last one's rows."""
        with closing(self.connect(database)) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else []

    def url(self, database, *, admin=False, password=PASSWORD):
        role = self.admin if admin else f"reader:{quote(password, safe='')}"
        return f"{self.name}://{role}@/{database}?{self.socket_option}"

    def create(self, database, source=None):
        """A new database, with the tables of a SQLite file."""
        self.run(None, f"CREATE DATABASE {database}")
        if source:
            copy_database(source, self.url(database, admin=True))
        return self.url(database)


class Postgresql(Server):
    name, admin, stop_signal = "postgresql", "postgres", signal.SIGINT
    busy = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'reader' AND state = 'active'"

    def install(self):
        self.driver = _driver("psycopg")
        found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
        require(found[0], "PostgreSQL")
        self._programs = Path(found[0]).parent
        self.socket_option = f"host={self.folder}"
        # PostgreSQL refuses to run as root.
        self.account = {"user": "nobody"} if os.geteuid() == 0 else {}
        if self.account:
            shutil.chown(self.folder, "nobody")
        initdb = [self._programs / "initdb", "data", "-U", self.admin, "-A", "trust", "-E", "UTF8"]
        _call([*initdb, "--no-locale", "--no-sync"], cwd=self.folder, **self.account)
        rules = "local all postgres trust\nlocal all all scram-sha-256\n"
        (self.folder / "data/pg_hba.conf").write_text(rules)

    def command(self):
        return [self._programs / "postgres", "-D", "data", "-F", "-h", "", "-k", self.folder]

    def connect(self, database=None):
        place = {"host": str(self.folder), "dbname": database or "postgres"}
        return self.driver.connect(user=self.admin, autocommit=True, **place)

    def add_reader(self):
        self.run(None, f"CREATE USER reader PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data")

    def load_bird(self):
        """As BIRD has it: every table in one database, with its own types."""
        url = self.create("bird")
        with self.connect("bird") as connection, connection.cursor() as cursor:
            for name in BIRD_DATABASES:
                cursor.execute((BIRD / "postgresql_ddl" / f"{name}.sql").read_text())
                cursor.execute("SET session_replication_role = replica")  # No foreign key checks.
                for table, columns, rows in _contents(bird_file(name)):
                    names = ", ".join(f'"{column.lower()}"' for column in columns)
                    with cursor.copy(f'COPY "{table}" ({names}) FROM STDIN') as stream:
                        for row in rows:
                            stream.write_row(row)
            # Or the plans, and so the order of ties, would change when autovacuum gets to it.
            cursor.execute("VACUUM ANALYZE")
        return url


class Mysql(Server):
    name, admin, stop_signal, account = "mysql", "root", signal.SIGTERM, dict[str, str]()
    busy = "SELECT count(*) FROM information_schema.processlist WHERE user = 'reader' AND info > ''"

    def install(self):
        self.driver = _driver("pymysql")
        program = shutil.which("mysqld", path=ROOT / "build/mysql/bin") or shutil.which("mysqld")
        # MariaDB installs a link of the same name.
        require(program and Path(program).resolve().name != "mariadbd", "MySQL")
        self.socket_option = f"unix_socket={self.folder}/socket"
        self._mysqld = [program, "--no-defaults", f"--datadir={self.folder}/data"]
        self._mysqld += ["--user=root"] if os.geteuid() == 0 else []
        self._mysqld += ["--innodb-flush-method=nosync", "--innodb-redo-log-capacity=16M"]
        _call([*self._mysqld, "--initialize-insecure"])

    def command(self):
        offline = [f"--socket={self.folder}/socket", "--skip-networking", "--mysqlx=OFF"]
        light = ["--skip-log-bin", "--performance-schema=OFF"]
        return [*self._mysqld, *offline, *light, f"--secure-file-priv={self.folder}"]

    def connect(self, database=None):
        place = {"unix_socket": f"{self.folder}/socket", "database": database}
        return self.driver.connect(user=self.admin, autocommit=True, ssl_disabled=True, **place)

    def add_reader(self):
        create = f"CREATE USER reader IDENTIFIED BY '{PASSWORD}'"
        self.run(None, create, "GRANT SELECT, SHOW VIEW ON *.* TO reader")

    def load_bird(self):
        for name in BIRD_DATABASES:
            self.create(name, bird_file(name))
            # BIRD's own dump indexes its foreign keys. Without that, a few queries take minutes.
            for table, column, kind in _foreign_keys(bird_file(name)):
                sized = f"MODIFY `{column}` VARCHAR(255), " * (kind == "TEXT")
                self.run(name, f"ALTER TABLE `{table}` {sized}ADD INDEX (`{column}`)")
            tables = ", ".join(f"`{table}`" for (table,) in self.run(name, "SHOW TABLES"))
            self.run(name, f"ANALYZE TABLE {tables}")
        return self.url("{db_id}")


class Mariadb(Mysql):
    def install(self):
        self.driver = _driver("pymysql")
        self._program = shutil.which("mariadbd", path=_PROGRAMS)
        require(self._program, "MariaDB")
        self.socket_option = f"unix_socket={self.folder}/socket"
        self._options = ["--no-defaults", f"--datadir={self.folder}/data"]
        self._options += ["--innodb-log-file-size=8M", "--debug-no-sync"]
        self._options += ["--user=root"] if os.geteuid() == 0 else []
        plain = ["--auth-root-authentication-method=normal", "--skip-test-db", "--force"]
        # The installer is a shell script, which expects the system's own commands.
        install = shutil.which("mariadb-install-db")
        require(install, "MariaDB")
        _call([install, *self._options, *plain], env=os.environ | {"PATH": os.defpath})

    def command(self):
        offline = [f"--socket={self.folder}/socket", "--skip-networking"]
        return [self._program, *self._options, *offline, f"--secure-file-priv={self.folder}"]


class Pgbouncer(Postgresql):
    """A pooler before a PostgreSQL server. All its clients share one connection."""

    stop_signal = signal.SIGTERM

    def __init__(self, server):
        super().__init__(server.folder / "pooler")
        self.driver, self.account = server.driver, server.account
        self.socket_option = f"host={self.folder}"
        self._program = shutil.which("pgbouncer", path=_PROGRAMS)
        require(self._program, "PgBouncer")
        self.folder.mkdir(exist_ok=True)
        if self.account:
            shutil.chown(self.folder, "nobody")
        (self.folder / "settings.ini").write_text(
            f"[databases]\n* = host={server.folder} user=postgres\n"
            f"[pgbouncer]\nunix_socket_dir = {self.folder}\nlisten_port = 5432\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
        )

    def command(self):
        # From a copy, since the account that runs it may be shut out of the checkout.
        return [shutil.copy(self._program, self.folder), "settings.ini"]


class Duckdb:
    """A folder of files, with as much of a server's face as makes sense."""

    name = "duckdb"

    def __init__(self, folder):
        self.driver = _driver("duckdb")
        self.folder = folder

    def url(self, database, *, admin=False):
        return f"duckdb:///{self.folder}/{database}.duckdb"

    def connect(self, database):
        return self.driver.connect(self.folder / f"{database}.duckdb")

    run = Server.run

    def create(self, database, source=None):
        if source:
            copy_database(source, self.url(database))
        return self.url(database)

    def load_bird(self):
        for name in BIRD_DATABASES:
            self.create(name, bird_file(name))
        return self.url("{db_id}")


def bird_file(name):
    return BIRD / "databases" / name / f"{name}.sqlite"


def _driver(name):
    try:
        return __import__(name)
    except ImportError:
        return require(False, name)


def _call(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr


def _contents(path):
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
        tables = "SELECT lower(name) FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE ?"
        for (table,) in connection.execute(tables, ["sqlite%"]).fetchall():
            rows = connection.execute(f'SELECT * FROM "{table}"')
            yield table, [column[0] for column in rows.description], rows


def _foreign_keys(path):
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
        return connection.execute("""
            SELECT DISTINCT t.name, c.name, c.type
            FROM sqlite_schema t, pragma_foreign_key_list(t.name) k, pragma_table_info(t.name) c
            WHERE c.name = k."from"
        """).fetchall()


@contextmanager
def _serving(kind, shop):
    # pytest's own folders are closed to other users, and too long for a socket's name.
    with tempfile.TemporaryDirectory(prefix="nlsql-") as folder:
        server = kind(Path(folder))
        try:
            server.install()
            server.start()
            server.add_reader()
            server.create("shop", shop)
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def _shop_file(tmp_path_factory):
    return make_database(tmp_path_factory.mktemp("shop") / "shop.sqlite")


@pytest.fixture(scope="session")
def postgresql(_shop_file):
    with _serving(Postgresql, _shop_file) as server:
        yield server


@pytest.fixture(scope="session")
def mysql(_shop_file):
    with _serving(Mysql, _shop_file) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb(_shop_file):
    with _serving(Mariadb, _shop_file) as server:
        yield server


@pytest.fixture
def pgbouncer(postgresql):
    pooler = Pgbouncer(postgresql)
    try:
        pooler.start()
        yield pooler
    finally:
        pooler.stop()


@pytest.fixture(scope="session")
def duckdb(_shop_file, tmp_path_factory):
    files = Duckdb(tmp_path_factory.mktemp("duckdb"))
    files.create("shop", _shop_file)
    return files


@pytest.fixture(params=["postgresql", "mysql", "mariadb"])
def server(request):
    """Each live server, which holds the database `shop`."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["postgresql", "mysql", "duckdb"])
def engine(request):
    """Each live server, and DuckDB."""
    return request.getfixturevalue(request.param)
