import numpy as np

from . import classify as classify
from . import cluster as cluster
from . import filters as filters
from . import fuzzy as fuzzy
from . import greys as greys
from . import masks as masks
from . import morphology as morphology
from . import optimize as optimize
from . import regions as regions
from . import specks as specks
from . import texture as texture

instruction_set: str
instruction_sets: list[str]
openmp: bool

def thread_count() -> int: ...
def set_thread_count(count: int, /) -> None: ...
def limit_this_thread(count: int, /) -> int: ...
def cpu_quota(system_root: str, /) -> int: ...
def contiguous(image: np.ndarray, /) -> np.ndarray: ...
