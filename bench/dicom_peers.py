"""``mammocad serve``, DCMTK's programs and simulated studies, for the server's tests, benchmark and soak run.

Every connection is on loopback.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from pydicom import Dataset, dcmread, uid

from mammocad import Mammogram

HOST = "127.0.0.1"
Value = TypeVar("Value")


def wait_until(predicate: Callable[[], Value], timeout: float = 90, interval: float = 0.05) -> Value:
    """Return the first truthy value of ``predicate``."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{predicate.__qualname__} was false for {timeout} s")
        time.sleep(interval)
    return value


def find_free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


def find_dcmtk(name: str) -> Path:
    """Return a DCMTK program. pynetdicom installs programs of the same names, but no ``dcmdump``."""
    if not (path := shutil.which("dcmdump")):
        raise FileNotFoundError("DCMTK is not installed")
    return Path(path).with_name(name)


def run_client(name: str, port: int, *arguments: object) -> subprocess.CompletedProcess[str]:
    """Run ``storescu`` or ``echoscu``."""
    command = map(str, [find_dcmtk(name), "-v", HOST, port, *arguments])
    return subprocess.run(
        list(command), capture_output=True, text=True, env=os.environ | {"TCP_NODELAY": "1"}
    )


def write_study(directory: Path, number: int, images: Iterable[Mammogram], **attributes: Any) -> list[Path]:
    """Write ``images`` as the study ``2.25.NUMBER``, with one file for each."""
    directory.mkdir(parents=True, exist_ok=True)
    paths = []
    for image in images:
        label = f"{image.laterality}-{image.view}"
        dataset = Dataset()
        dataset.SOPClassUID, dataset.Modality = uid.DigitalMammographyXRayImageStorageForPresentation, "MG"
        dataset.StudyInstanceUID, dataset.SeriesInstanceUID = f"2.25.{number}", f"2.25.{number}.1"
        dataset.SOPInstanceUID = uid.generate_uid(entropy_srcs=[f"{number} {label}"])
        dataset.PatientName, dataset.PatientID = "Simulated^Patient", f"SIMULATED-{number}"
        dataset.ImageLaterality, dataset.ViewPosition = image.laterality, image.view
        dataset.ImagerPixelSpacing = list(image.spacing_mm)
        dataset.set_pixel_data(image.pixels, "MONOCHROME2", 12, generate_instance_uid=False)
        for keyword, value in attributes.items():
            setattr(dataset, keyword, value)
        paths.append(directory / f"{number}-{label}.dcm")
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths


class Service:
    """A process that is killed at the end of a ``with`` block. Its output is appended to ``log_path``."""

    def __init__(self, command: Sequence[object], log_path: Path, port: int) -> None:
        self.command, self.log_path, self.port = [str(part) for part in command], log_path, port

    def start(self) -> None:
        with self.log_path.open("ab") as log:
            self._log_offset = log.tell()
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)
        try:
            wait_until(lambda: self.process.poll() is not None or self.is_ready())
            if self.process.poll() is not None:
                raise RuntimeError(f"{self.command[0]} did not start: {self.log_path.read_text()}")
        except BaseException:
            self.kill()
            raise

    def is_ready(self) -> bool:
        return is_listening(self.port)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


class Archive:
    """DCMTK's ``storescp``, which stores in ``directory``.

    It cannot listen on loopback alone, so this class listens, and runs it for each connection as inetd does.
    """

    def __init__(self, directory: Path, *options: object) -> None:
        directory.mkdir()
        self.directory, self.port = directory, find_free_port()
        self.destination = f"ARCHIVE@{HOST}:{self.port}"
        self._command = [
            str(part) for part in (find_dcmtk("storescp"), "--inetd", "-od", directory, *options)
        ]

    def start(self) -> None:
        self._server = socket.create_server((HOST, self.port))
        self._thread = threading.Thread(target=self._accept_connections, daemon=True)
        self._thread.start()

    def _accept_connections(self) -> None:
        with suppress(OSError), self._server:
            while True:
                with self._server.accept()[0] as connection:
                    subprocess.run(self._command, stdin=connection.fileno(), stderr=subprocess.DEVNULL)

    def stop(self) -> None:
        with suppress(OSError):
            self._server.shutdown(socket.SHUT_RDWR)
        self._thread.join()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def list_report_paths(self) -> list[Path]:
        return list(self.directory.glob("SR*"))

    def read_reports(self, study_number: int) -> list[Dataset]:
        """Return a study's structured reports, oldest first."""
        reports = (dcmread(path) for path in self.list_report_paths())
        reports_of_study = (report for report in reports if report.StudyInstanceUID == f"2.25.{study_number}")
        return sorted(
            reports_of_study, key=lambda report: len(report.get("PredecessorDocumentsSequence", ()))
        )


class Node(Service):
    """``mammocad serve -o directory``."""

    def __init__(self, directory: Path, *options: object) -> None:
        port = find_free_port()
        command = [sys.executable, "-m", "mammocad", "serve", "-o", directory, "--port", port, *options]
        super().__init__(command, directory.with_suffix(".log"), port)
        self.directory = directory

    def is_ready(self) -> bool:
        return b"is listening" in self.log_path.read_bytes()[self._log_offset :]

    def send(self, *arguments: object) -> bool:
        """Run ``storescu``, and return whether every object was acknowledged."""
        process = run_client("storescu", self.port, *arguments)
        statuses = re.findall(r"Store Response \((\w+)", process.stdout + process.stderr)
        return process.returncode == 0 and set(statuses) == {"Success"}

    def list_states(self) -> list[str]:
        from mammocad._server.store import read_status

        return [record["state"] for record in read_status(self.directory)]

    def list_received_images(self) -> list[Path]:
        return list(self.directory.glob("mammocad-queue/received/*"))


def summarise_outputs(directory: Path) -> dict[str, Any]:
    """Return each study's scores and lesions from an output directory, without what depends on file names."""
    summaries = {}
    for path in directory.glob("studies/*.json"):
        record = json.loads(path.read_text())
        for lesion in record["lesions"]:
            del lesion["image_indices"]
        summaries[path.stem] = [record[key] for key in ("status", "cancer_score", "breasts", "lesions")]
    return summaries
