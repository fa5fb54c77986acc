"""High dynamic range frames as the ordinary pictures that the models were trained on.

FFmpeg's scaler can convert them too, but it takes two seconds to start on each video, and clips the highlights.
"""

from functools import cache

import numpy as np

from gpuforest.backend.cpu.compiling import kernel

PQ, HLG = 16, 18  # The transfer functions' numbers in ITU-T H.273.
_BT709 = 1  # And that of the ordinary primaries.

_WHITE_NITS = 203  # A white sheet of paper, by ITU-R BT.2408.
_HLG_PEAK_NITS, _HLG_GAMMA = 1000, 1.2
_KNEE = 0.5  # Light up to this share of white is kept. All above it is squeezed into the rest of the range.
_DISPLAY_GAMMA = 2.4
_CODES, _LEVELS = 4096, 16384
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def tone_map(signal: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """(H, W, 3) uint8 RGB from a PQ or HLG signal in (H, W, 3) uint16 RGB."""
    matrix = np.eye(3, dtype=np.float32) if primaries == _BT709 else _BT2020_TO_BT709
    image = np.empty(signal.shape, np.uint8)
    _map_pixels(np.ascontiguousarray(signal).reshape(-1), *_tables(transfer), matrix, image.reshape(-1))
    return image


@cache
def _tables(transfer: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By ITU-R BT.2100: each code's light from 0 to 1, each luminance's gain to whites, and each light's byte."""
    code, level = np.linspace(0, 1, _CODES), np.linspace(0, 1, _LEVELS)
    if transfer == PQ:
        power = code ** (1 / 78.84375)
        light = (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
        gain = np.full(_LEVELS, 10_000 / _WHITE_NITS)
    else:
        light = np.where(code <= 0.5, code**2 / 3, (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        gain = _HLG_PEAK_NITS / _WHITE_NITS * level ** (_HLG_GAMMA - 1)
    byte = np.rint(255 * level ** (1 / _DISPLAY_GAMMA))
    return np.minimum(light, 1).astype(np.float32), gain.astype(np.float32), byte.astype(np.uint8)


@kernel
def _map_pixels(
    signal: np.ndarray, light: np.ndarray, gain: np.ndarray, byte: np.ndarray, matrix: np.ndarray, image: np.ndarray
) -> None:
    zero, top, knee, room = np.float32(0), np.float32(_LEVELS - 1), np.float32(_KNEE), np.float32(1 - _KNEE)
    (rr, rg, rb), (gr, gg, gb), (br, bg, bb) = matrix[0], matrix[1], matrix[2]
    for pixel in range(len(signal) // 3):
        at = 3 * pixel
        r, g, b = light[signal[at] >> 4], light[signal[at + 1] >> 4], light[signal[at + 2] >> 4]
        luminance = np.float32(0.2627) * r + np.float32(0.678) * g + np.float32(0.0593) * b
        scale = gain[np.uint32(luminance * top)]
        r, g, b = rr * r + rg * g + rb * b, gr * r + gg * g + gb * b, br * r + bg * g + bb * b
        # One factor for the three channels keeps the hue.
        brightest = scale * max(r, g, b)
        if brightest > knee:
            excess = brightest - knee
            scale *= (knee + room * excess / (room + excess)) / brightest
        scale *= top
        image[at] = byte[np.uint32(max(r * scale, zero))]
        image[at + 1] = byte[np.uint32(max(g * scale, zero))]
        image[at + 2] = byte[np.uint32(max(b * scale, zero))]
