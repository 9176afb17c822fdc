"""Trained models, stored as data: a NumPy ``.npz`` of arrays and one JSON header, never a pickle."""

import hashlib
import io
import json
import math
import os
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mammocad._support._cached import cached_property
from mammocad._support.errors import InputError
from mammocad.findings import KINDS, Kind
from mammocad.io import atomic_write

if TYPE_CHECKING:
    from mammocad.datasets import Case

__all__ = ["Model", "Training"]

FORMAT_VERSION = 1
MAX_BYTES = 1 << 30
MAX_HEADER_BYTES = 32 << 20
MAX_ARRAYS = 10_000
MAX_MERGED_RECORDS = 100

PUBLIC_SOURCES = frozenset({"mini-mias", "ddsm", "cbis-ddsm", "cmmd", "cdd-cesm"})
"""Collections whose patient ids are published pseudonyms, which a model file may record."""

_HEADER = "model.json"
_WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")


@dataclass(frozen=True)
class Training:
    """The provenance of a model.

    Attributes:
        data: A description of the training data.
        seed: The seed of the run.
        sources: The collections that the cases came from.
        salt, hashes: The first 16 hex digits of ``SHA-256(salt + identifier)``, for each image digest and for
            each patient of a public data set.
        left_out: The reason for each image that training skipped. It names files, so it is not saved.
        merged_salts: The salts of the records added by ``merge``.
        private_hashes: The hashes of all other patient ids. Ids can be guessed, so ``Model.save`` stores
            these in the user's application directory and never in the model file.
    """

    data: str = ""
    seed: int = 0
    sources: tuple[str, ...] = ()
    salt: str = ""
    hashes: tuple[str, ...] = field(default=(), repr=False)
    left_out: tuple[str, ...] = field(default=(), compare=False)
    merged_salts: tuple[str, ...] = ()
    private_hashes: tuple[str, ...] = field(default=(), repr=False, compare=False)

    def includes(self, case: "Case") -> bool:
        """Return whether the model was trained on this case's patient or on a copy of its image."""
        if not self._hash_set:
            return False
        if self._contains_any(_list_patient_identifiers(case)):
            return True
        return self._contains_any(_list_image_identifiers(case, include_pixels=self.has_private_source))

    def merge(self, *others: "Training") -> "Training":
        """Return the union of the records, with this one's ``data`` and ``seed``."""
        records = (self, *others)
        salts = [salt for record in records for salt in (record.salt, *record.merged_salts) if salt]
        salt, *merged_salts = dict.fromkeys(salts or [""])
        unions: dict[str, Any] = {
            name: tuple(sorted({value for record in records for value in getattr(record, name)}))
            for name in ("sources", "hashes", "private_hashes")
        }
        return replace(self, salt=salt, merged_salts=tuple(merged_salts), **unions)

    @property
    def has_private_source(self) -> bool:
        """Whether any case came from outside the public data sets."""
        return not PUBLIC_SOURCES.issuperset(self.sources)

    def _contains_any(self, identifiers: Iterable[str]) -> bool:
        salts = (self.salt, *self.merged_salts)
        return any(_hash_identifier(salt, text) in self._hash_set for text in identifiers for salt in salts)

    @cached_property
    def _hash_set(self) -> frozenset[str]:
        return frozenset((*self.hashes, *self.private_hashes))


@dataclass(frozen=True, eq=False)
class Model:
    """The learned parameters of a method. It is immutable; ``dataclasses.replace`` makes a modified copy.

    Attributes:
        method: The name of the method that it belongs to.
        arrays: Numeric arrays by name. Those of a loaded model are read-only.
        meta: Other JSON-serialisable values.
        thresholds: The operating point of each kind that it was trained to detect.
        options: The options that it was trained with, which are the defaults when it is used.
        training: Its provenance.
    """

    method: str
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)
    meta: Mapping[str, Any] = field(default_factory=dict, repr=False)
    thresholds: Mapping[Kind, float] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    training: Training = Training()

    @cached_property
    def fingerprint(self) -> str:
        """Sixteen hex digits that change with any field that can change a result."""
        layout = {name: (array.dtype.str, array.shape) for name, array in self.arrays.items()}
        digest = hashlib.sha256(_to_json([self.method, self.meta, self.thresholds, self.options, layout]))
        for name in sorted(self.arrays):
            digest.update(np.ascontiguousarray(self.arrays[name]).data)
        return digest.hexdigest()[:16]

    def trained_on(self, cases: Iterable["Case"], *, data: str, seed: int) -> "Model":
        """Return a copy that also records ``cases``, so that evaluation rejects their patients.

        Args:
            cases: Every case that the model was fitted or tuned on. Their image files are read.
            data: A description of the training data.
            seed: The seed of the run.
        """
        cases = list(cases)
        salt = self.fingerprint  # differs between models, and keeps the file reproducible
        shared, private = set[str](), set[str]()
        for case in cases:
            shared.update(_list_image_identifiers(case, include_pixels=case.source not in PUBLIC_SOURCES))
            (shared if case.source in PUBLIC_SOURCES else private).update(_list_patient_identifiers(case))
        record = Training(
            data,
            seed,
            tuple(case.source for case in cases),
            salt,
            tuple(_hash_identifier(salt, text) for text in shared),
            private_hashes=tuple(_hash_identifier(salt, text) for text in private),
        )
        return replace(self, training=record.merge(self.training))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to ``path`` atomically. The same model always gives the same bytes.

        Raises:
            InputError: An array is not numeric.
            OSError: The file cannot be written.
        """
        header = {
            "format": "mammocad-model",
            "version": FORMAT_VERSION,
            "method": self.method,
            "meta": self.meta,
            "thresholds": self.thresholds,
            "options": self.options,
            "training": {
                name: getattr(self.training, name) for name in ("data", "seed", "sources", "salt", "hashes")
            }
            | ({"merged_salts": self.training.merged_salts} if self.training.merged_salts else {}),
        }
        if self.training.private_hashes:
            _save_private_hashes(self.training)
        with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr(_make_member(_HEADER), _to_json(header))
            for name, array in sorted(self.arrays.items()):
                if array.dtype.kind not in "biuf":
                    raise InputError(f"array {name!r} has dtype {array.dtype}; a model holds only numbers")
                with archive.open(_make_member(f"{name}.npy"), "w") as stream:
                    np.lib.format.write_array(stream, np.asarray(array, order="C"), version=(1, 0))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Model":
        """Read the model file at ``path``. Nothing in it is executed.

        Raises:
            InputError: The file is missing, invalid, of a later version, or past a size limit.
        """
        try:
            if (size := Path(path).stat().st_size) > MAX_BYTES:
                raise ValueError(f"it has {size:,} bytes, and the limit is {MAX_BYTES:,}")
            with zipfile.ZipFile(path) as archive:
                model = _read_archive(archive)
        except Exception as error:  # zipfile, zlib, json and NumPy each fail in many ways of their own
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"{path}: not a usable mammocad model file: {cause}", "invalid_model") from error
        if not model.training.has_private_source:
            return model
        private_hashes = _load_private_hashes(model.training)
        return replace(model, training=replace(model.training, private_hashes=private_hashes))

    @staticmethod
    @cache
    def shipped(name: str) -> "Model":
        """Return the packaged model called ``name``. Each is loaded once.

        Raises:
            InputError: No such model is packaged.
        """
        path = _WEIGHTS_DIRECTORY / f"{name}.npz"
        if not path.is_file():
            raise InputError(f"no model is shipped for {name!r}; train one and pass it as the model")
        return Model.load(path)


def check_destination(path: Path) -> None:
    """Raise InputError, before a long training run, if ``path`` holds anything but a model."""
    if path.exists() and path.stat().st_size:
        try:
            Model.load(path)
        except InputError:
            raise InputError(f"{path} is not a model and would be replaced; choose another name") from None
    path.parent.mkdir(parents=True, exist_ok=True)


def _list_patient_identifiers(case: "Case") -> list[str]:
    return [f"patient {patient}" for patient in (case.patient, case.public_id) if patient]


def _list_image_identifiers(case: "Case", include_pixels: bool) -> Iterator[str]:
    """Yield identifiers that only a holder of the image can compute. The pixel digest decodes the image."""
    if case.file_digest:
        yield f"file {case.file_digest}"
    if include_pixels and case.pixel_digest:
        yield f"pixels {case.pixel_digest}"


def _get_private_hashes_path(training: Training) -> Path:
    from click import get_app_dir

    key = hashlib.sha256(_to_json([training.salt, training.hashes])).hexdigest()[:32]
    return Path(get_app_dir("mammocad"), "training-patients", key)


def _load_private_hashes(training: Training) -> tuple[str, ...]:
    try:
        return tuple(_get_private_hashes_path(training).read_text("ascii", "replace").split())
    except OSError:  # the model was trained by another user
        return ()


def _save_private_hashes(training: Training) -> None:
    """Store the hashes for this user only. An unwritable home directory must not lose a trained model."""
    path = _get_private_hashes_path(training)
    hashes = sorted({*training.private_hashes, *_load_private_hashes(training)})
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with atomic_write(path, "w", 0o600) as file:
            file.write("\n".join(hashes))
    except OSError as error:
        message = f"cannot write {path} ({error.strerror}): training patients are recognised by image only"
        warnings.warn(message, stacklevel=3)


def _hash_identifier(salt: str, text: str) -> str:
    return hashlib.sha256(f"{salt}{text}".encode(errors="backslashreplace")).hexdigest()[:16]


def _to_json(value: Any) -> bytes:
    def to_builtin(item: Any) -> Any:
        return item.tolist() if isinstance(item, np.generic | np.ndarray) else dict(item)

    return json.dumps(value, sort_keys=True, allow_nan=False, default=to_builtin).encode()


def _make_member(name: str) -> zipfile.ZipInfo:
    info = zipfile.ZipInfo(name)  # uncompressed and dated 1980
    info.create_system = 3  # the same bytes on Windows
    return info


class _Contents(dict[str, Any]):
    """A file's arrays or metadata. A valid file may lack a key that its method needs."""

    def __missing__(self, name: str) -> Any:
        raise InputError(f"the model has no {name!r}; train it again with this version of mammocad")


def _read_archive(archive: zipfile.ZipFile) -> Model:
    members = archive.infolist()
    if len(members) > MAX_ARRAYS + 1 or sum(member.file_size for member in members) > MAX_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_ARRAYS:,} arrays or {MAX_BYTES:,} bytes")
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ValueError("it is compressed with something other than deflate")
    if archive.getinfo(_HEADER).file_size > MAX_HEADER_BYTES:
        raise ValueError(f"its header is larger than {MAX_HEADER_BYTES:,} bytes")

    header = json.loads(_read_member(archive, archive.getinfo(_HEADER)))
    if _get_field(header, "format", str) != "mammocad-model":
        raise ValueError("its header is that of another format")
    if (version := _get_field(header, "version", int)) != FORMAT_VERSION:
        raise ValueError(f"it has format version {version}, not {FORMAT_VERSION}; upgrade mammocad")
    _to_json(header)  # rejects NaN and infinities
    thresholds = _get_field(header, "thresholds", dict)
    if not all(kind in KINDS and 0 <= value <= 1 for kind, value in thresholds.items()):
        raise ValueError("its thresholds are not scores between 0 and 1 by kind")
    training = {"merged_salts": []} | _get_field(header, "training", dict)
    if len(merged_salts := _get_field(training, "merged_salts", list)) > MAX_MERGED_RECORDS:
        raise ValueError(f"it merges more than {MAX_MERGED_RECORDS} training records")
    arrays = {
        member.filename.removesuffix(".npy"): _parse_array(member.filename, _read_member(archive, member))
        for member in members
        if member.filename != _HEADER
    }
    return Model(
        _get_field(header, "method", str),
        _Contents(arrays),
        _Contents(_get_field(header, "meta", dict)),
        thresholds,
        _get_field(header, "options", dict),
        Training(
            _get_field(training, "data", str),
            _get_field(training, "seed", int),
            tuple(map(str, _get_field(training, "sources", list))),
            _get_field(training, "salt", str),
            tuple(map(str, _get_field(training, "hashes", list))),
            merged_salts=tuple(map(str, merged_salts)),
        ),
    )


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as stream:
        return stream.read(member.file_size + 1)  # bounded even if the stated size is false


def _get_field(header: Any, name: str, expected: type) -> Any:
    if not isinstance(header, dict) or not isinstance(header.get(name), expected):
        raise ValueError(f"its header has no valid {name!r}")
    return header[name]


def _parse_array(name: str, content: bytes) -> np.ndarray:
    """Parse an ``.npy`` member. Unlike ``np.load``, it allocates nothing from the header's shape."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ValueError(f"{name} is not a complete numeric array")
    values = np.frombuffer(content, dtype, offset=stream.tell())
    return values.reshape(shape, order="F" if fortran_order else "C")
