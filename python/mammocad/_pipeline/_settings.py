"""What to analyse with, and which outputs to produce."""

import hashlib
from dataclasses import dataclass

from mammocad.findings import Threshold
from mammocad.methods import Detector


@dataclass(frozen=True)
class Settings:
    """The arguments of ``mammocad.batch.run`` that apply to each image or study. It can be pickled."""

    detector: Detector
    threshold: Threshold = None
    spacing_mm: tuple[float, float] | None = None
    override_spacing: bool = False
    explain: bool = False
    html: bool = True
    dicom: bool = False
    secondary_capture: bool = False
    show_identifiers: bool = False

    def compute_cache_key(self) -> bytes:
        """Hash everything but the input that determines a result: code, weights and settings."""
        detector = self.detector
        values = detector.method.name, detector.model.fingerprint, detector.options
        thresholds = detector.thresholds((0, 0), self.threshold)
        text = repr((*values, thresholds, self.spacing_mm, self.override_spacing))
        return hashlib.sha256(text.encode() + detector.method.compute_cache_key()).digest()
