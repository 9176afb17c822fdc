"""The durable queue: received images in files, and all other state in SQLite.

A change is on disk when its method returns. No table holds patient identifiers, except in the encoded
objects that await delivery.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from mammocad._support.errors import InputError
from mammocad.io._atomic import sync_path

QUEUE_DIRECTORY = "mammocad-queue"
STANDARD_VIEWS = frozenset({"L CC", "R CC", "L MLO", "R MLO"})
_DATABASE = "queue.sqlite"
_FORMAT_VERSION = 1
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS studies (
    name TEXT PRIMARY KEY,
    received_at REAL NOT NULL,  -- of the latest image
    is_open INTEGER NOT NULL,   -- an image has arrived since the last report
    status TEXT                 -- of the last report
);
CREATE TABLE IF NOT EXISTS images (
    name TEXT PRIMARY KEY,
    study TEXT NOT NULL,
    view TEXT NOT NULL,         -- empty unless it is a standard view
    is_stored INTEGER NOT NULL DEFAULT 1,
    attempt_count INTEGER NOT NULL DEFAULT 0,
    stem TEXT,                  -- of its result; NULL until it is analysed
    error_code TEXT
);
CREATE TABLE IF NOT EXISTS objects (
    uid TEXT PRIMARY KEY,
    study TEXT NOT NULL,
    is_report INTEGER NOT NULL,
    content BLOB                -- NULL once every destination has it
);
CREATE TABLE IF NOT EXISTS deliveries (
    uid TEXT NOT NULL,
    destination TEXT NOT NULL,
    is_done INTEGER NOT NULL DEFAULT 0,
    attempt_count INTEGER NOT NULL DEFAULT 0,
    retry_at REAL NOT NULL DEFAULT 0,
    error TEXT,
    PRIMARY KEY (uid, destination)
);
CREATE INDEX IF NOT EXISTS open_studies ON studies (received_at) WHERE is_open;
CREATE INDEX IF NOT EXISTS images_by_study ON images (study);
CREATE INDEX IF NOT EXISTS stored_images ON images (is_stored) WHERE is_stored = 1;
CREATE INDEX IF NOT EXISTS objects_by_study ON objects (study);
CREATE INDEX IF NOT EXISTS pending_deliveries ON deliveries (destination) WHERE NOT is_done;
PRAGMA user_version = {_FORMAT_VERSION};
"""
UNREPORTED = "unreported"
"""The status of a study whose report could not be built. It is tried again at the next start."""


class Image(NamedTuple):
    name: str
    study: str
    attempt_count: int
    received_at: float  # of its study's latest image


class OpenStudy(NamedTuple):
    name: str
    received_at: float
    has_standard_views: bool
    is_analysed: bool


class OutgoingObject(NamedTuple):
    uid: str
    is_report: bool
    content: bytes


class Store:
    """The queue in an output directory. Threads may share it; one process at a time may open it."""

    def __init__(self, output_directory: Path, destinations: Sequence[str]) -> None:
        self.path = output_directory / QUEUE_DIRECTORY
        self.incoming_directory = self.path / "incoming"
        self._destinations, self._lock = destinations, threading.Lock()
        for name in ("incoming", "received", "set-aside"):
            (self.path / name).mkdir(exist_ok=True)
        self._connection = sqlite3.connect(self.path / _DATABASE, check_same_thread=False)
        _check_format(self._connection)
        pragmas = "auto_vacuum = FULL", "journal_mode = WAL", "synchronous = FULL", "secure_delete = ON"
        self._connection.executescript("".join(f"PRAGMA {pragma};" for pragma in pragmas) + _SCHEMA)
        for directory in (self.path, output_directory, output_directory.parent):
            sync_path(directory)
        self._recover_state()

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._connection:
            yield self._connection

    def _execute_query(self, statement: str, *parameters: object) -> list[Any]:
        with self._open_transaction() as database:
            return database.execute(statement, parameters).fetchall()

    def _recover_state(self) -> None:
        """Undo what an interruption left, and redirect pending objects to the current destinations."""
        stored = {name for (name,) in self._execute_query("SELECT name FROM images WHERE is_stored = 1")}
        for path in [*self.incoming_directory.iterdir(), *(self.path / "received").iterdir()]:
            if path.name not in stored:  # never acknowledged, or already delivered
                path.unlink()
        with self._open_transaction() as database:
            database.execute("UPDATE studies SET is_open = 1, status = NULL WHERE status = ?", [UNREPORTED])
            # Results are synchronised only when their images are released. An intact one is reused.
            database.execute(
                "UPDATE images SET stem = NULL WHERE is_stored = 1 AND error_code IS NULL"
                " AND study IN (SELECT name FROM studies WHERE is_open)"
            )
            if self._destinations:
                database.execute("DELETE FROM deliveries WHERE NOT is_done")
                database.executemany(
                    "INSERT OR IGNORE INTO deliveries (uid, destination)"
                    " SELECT uid, ? FROM objects WHERE content IS NOT NULL ORDER BY rowid",
                    [[destination] for destination in self._destinations],
                )
                database.execute(
                    "UPDATE objects SET content = NULL WHERE content IS NOT NULL"
                    " AND uid NOT IN (SELECT uid FROM deliveries WHERE NOT is_done)"
                )

    # Images

    def get_image_path(self, name: str) -> Path:
        return self.path / "received" / name

    def add_image(self, path: Path, name: str, study: str, view: str) -> None:
        """Move the flushed file at ``path`` into the queue, unless it repeats an image that did not fail."""
        with self._open_transaction() as database:
            if database.execute(
                "SELECT 1 FROM images WHERE name = ? AND error_code IS NULL", [name]
            ).fetchall():
                return
            sync_path(path.replace(self.get_image_path(name)).parent)
            database.execute("REPLACE INTO images (name, study, view) VALUES (?, ?, ?)", [name, study, view])
            database.execute("REPLACE INTO studies VALUES (?, ?, 1, NULL)", [study, time.time()])

    def list_pending_images(self, max_count: int) -> list[Image]:
        rows = self._execute_query(
            "SELECT i.name, study, attempt_count, received_at FROM images i CROSS JOIN studies s"
            " ON s.name = study WHERE is_stored = 1 AND stem IS NULL ORDER BY i.rowid LIMIT ?",
            max_count,
        )
        return [Image(*row) for row in rows]

    def count_attempt(self, images: Iterable[Image], increment: int = 1) -> None:
        with self._open_transaction() as database:
            statement = "UPDATE images SET attempt_count = attempt_count + ? WHERE name = ?"
            database.executemany(statement, [(increment, image.name) for image in images])

    def record_result(self, name: str, stem: str, error_code: str | None) -> None:
        statement = "UPDATE images SET stem = ?, error_code = ?, attempt_count = 0 WHERE name = ?"
        self._execute_query(statement, stem, error_code, name)

    def list_stems(self, study: str) -> list[str]:
        return [
            stem
            for (stem,) in self._execute_query(
                "SELECT stem FROM images WHERE study = ? AND stem != ''", study
            )
        ]

    def list_releasable_studies(self) -> list[str]:
        """Return the studies that still have images, and whose reports are all delivered."""
        rows = self._execute_query(
            "SELECT DISTINCT study FROM images i JOIN studies s ON s.name = study"
            " WHERE is_stored = 1 AND NOT is_open AND status != ? AND NOT EXISTS"
            " (SELECT 1 FROM objects o WHERE o.study = i.study AND is_report AND content IS NOT NULL)",
            UNREPORTED,
        )
        return [study for (study,) in rows]

    def release_images(self, study: str, keep: bool, set_aside_codes: Sequence[str]) -> None:
        """Delete a study's images or, with ``keep``, move them. Those of ``set_aside_codes`` are retained."""
        with self._open_transaction() as database:
            rows = database.execute(
                "SELECT i.name, error_code FROM images i JOIN studies s ON s.name = study"
                " WHERE study = ? AND is_stored = 1 AND NOT is_open",
                [study],
            ).fetchall()
            for name, error_code in rows:
                path = self.get_image_path(name)
                with suppress(FileNotFoundError):  # an interrupted release has handled it
                    if keep or error_code in set_aside_codes:
                        directory = self.path / (
                            "set-aside" if error_code in set_aside_codes else f"retained/{study}"
                        )
                        directory.mkdir(parents=True, exist_ok=True)
                        sync_path(path.replace(directory / name).parent)
                    else:
                        path.unlink()
                database.execute("UPDATE images SET is_stored = 0 WHERE name = ?", [name])

    # Studies

    def list_open_studies(self) -> list[OpenStudy]:
        rows = self._execute_query(
            "SELECT s.name, received_at, count(DISTINCT nullif(view, '')), count(stem) = count(*)"
            " FROM studies s CROSS JOIN images ON study = s.name WHERE is_open"
            " GROUP BY received_at, s.name ORDER BY received_at"
        )
        return [
            OpenStudy(name, at, count == len(STANDARD_VIEWS), bool(done)) for name, at, count, done in rows
        ]

    def list_unreported_studies(self) -> list[str]:
        return [
            name
            for (name,) in self._execute_query(
                "SELECT name FROM studies WHERE is_open OR status = ?", UNREPORTED
            )
        ]

    def record_report(self, study: OpenStudy, status: str, objects: Iterable[OutgoingObject]) -> None:
        """Queue the objects that are new, and close the study unless another image has arrived."""
        with self._open_transaction() as database:
            for uid, is_report, content in objects if self._destinations else ():
                row = uid, study.name, is_report, content
                if database.execute("INSERT OR IGNORE INTO objects VALUES (?, ?, ?, ?)", row).rowcount:
                    rows = [(uid, destination) for destination in self._destinations]
                    database.executemany("INSERT INTO deliveries (uid, destination) VALUES (?, ?)", rows)
            statement = "UPDATE studies SET status = ?, is_open = received_at != ? WHERE name = ?"
            database.execute(statement, [status, study.received_at, study.name])

    # Deliveries

    def list_due_deliveries(self, destination: str, max_delay: float) -> list[tuple[str, int]]:
        """Return UIDs and attempt counts. A delay over ``max_delay`` means that the clock was set back."""
        return self._execute_query(
            "SELECT uid, attempt_count FROM deliveries WHERE destination = ? AND NOT is_done"
            " AND retry_at NOT BETWEEN ? AND ? ORDER BY attempt_count > 0, rowid LIMIT 100",
            destination,
            now := time.time(),
            now + max_delay,
        )

    def load_object(self, uid: str) -> bytes:
        return self._execute_query("SELECT content FROM objects WHERE uid = ?", uid)[0][0]

    def record_delivery(self, uid: str, destination: str) -> None:
        with self._open_transaction() as database:
            statement = "UPDATE deliveries SET is_done = 1, error = NULL WHERE uid = ? AND destination = ?"
            database.execute(statement, [uid, destination])
            if not database.execute(
                "SELECT 1 FROM deliveries WHERE uid = ? AND NOT is_done", [uid]
            ).fetchall():
                database.execute("UPDATE objects SET content = NULL WHERE uid = ?", [uid])

    def record_rejection(self, uid: str, destination: str, error: str, delay: float) -> None:
        self._execute_query(
            "UPDATE deliveries SET attempt_count = attempt_count + 1, retry_at = ?, error = ?"
            " WHERE uid = ? AND destination = ?",
            *(time.time() + delay, error, uid, destination),
        )

    def record_outage(self, destination: str, error: str) -> None:
        statement = (
            "UPDATE deliveries SET error = ?1 WHERE destination = ?2 AND NOT is_done AND error IS NOT ?1"
        )
        self._execute_query(statement, error, destination)


def read_status(output_directory: Path) -> list[dict[str, Any]]:
    """Return a record for each study, oldest first. The node may be running."""
    path = output_directory.absolute() / QUEUE_DIRECTORY / _DATABASE
    if not os.access(path, os.R_OK):
        raise InputError(f"{output_directory} has no readable queue of `mammocad serve`", "file_not_found")
    with closing(sqlite3.connect(path)) as database:
        _check_format(database)
        rows = database.execute(
            "SELECT name, received_at, is_open, status,"
            " (SELECT count(*) FROM images WHERE study = s.name),"
            " (SELECT group_concat(DISTINCT error_code) FROM images WHERE study = s.name),"
            " (SELECT count(*) FROM objects WHERE study = s.name AND content IS NOT NULL),"
            " (SELECT group_concat(destination || ': ' || error, char(10))"
            "  FROM objects JOIN deliveries USING (uid) WHERE study = s.name)"
            " FROM studies s ORDER BY received_at"
        ).fetchall()
    records = []
    for name, received_at, is_open, status, image_count, codes, unsent_count, send_errors in rows:
        final_state = "delivered" if status in ("complete", "incomplete") else "failed"
        records.append(
            {
                "study": name,
                "state": "waiting" if is_open else "sending" if unsent_count else final_state,
                "received": time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(received_at)),
                "image_count": image_count,
                "report_status": status,
                "error_codes": sorted(codes.split(",")) if codes else [],
                "send_errors": sorted(set((send_errors or "").splitlines())),
            }
        )
    return records


def _check_format(database: sqlite3.Connection) -> None:
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) > _FORMAT_VERSION:
        raise InputError(f"the queue has format {version}, from a later mammocad; upgrade to open it")
