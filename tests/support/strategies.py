"""Inputs and checks that the kernel tests share."""

import numpy as np
from hypothesis import strategies as st

import mammocad

DTYPES = ("uint8", "uint16", "int16", "float32", "float64")

LAYOUTS = {
    "plain": lambda a: a,
    "fortran": np.asfortranarray,
    "flipped": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "upside-down": lambda a: a[::-1].copy()[::-1],
    "cropped": lambda a: np.pad(a, 3)[3:-3, 3:-3],
    "stepped": lambda a: a.repeat(2, axis=1)[:, ::2],
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "read-only": lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
    "unaligned": lambda a: np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
}


def noise(shape, dtype, seed=0):
    """Noise over the full range of an integer dtype, or of about ±1000."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < rng.random()
    if dtype.kind == "f":
        return rng.normal(0, 300, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@st.composite
def images(draw, dtypes=DTYPES, max_rows=24, max_cols=300):
    """Images of any dtype and memory layout, from one pixel to several vectors wide, some with many ties."""
    shape = draw(st.integers(1, max_rows)), draw(st.integers(1, 9) | st.integers(1, max_cols))
    image = noise(shape, draw(st.sampled_from(dtypes)), draw(st.integers(0, 2**16)))
    if draw(st.booleans()):
        image = np.random.default_rng(0).choice(image.ravel()[:3], shape)
    return LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](image)


def assert_same_bits_for_any_thread_count(compute):
    """``compute`` returns an array or a tuple of arrays, from an input that uses several threads."""
    results = []
    try:
        for count in (1, 3, 8):
            mammocad.set_num_threads(count)
            result = compute()
            arrays = [np.asarray(part) for part in (result if isinstance(result, tuple) else [result])]
            results.append([array.tobytes() for array in arrays])
            # Their memory is pooled, so elements that the next call skips would otherwise be correct.
            for array in arrays:
                array.fill(77)
    finally:
        mammocad.set_num_threads(None)
    assert results[0] == results[1] == results[2]
