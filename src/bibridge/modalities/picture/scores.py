"""How alike two pictures are. Tones are (H, W, channels) from 0 to 1, and labels are class numbers.

Where the true picture is NaN, it is missing and does not count.
"""

import numpy as np
from scipy import ndimage

_MOST_DECIBELS = 100
_SSIM_SIGMA, _SSIM_RADIUS = 1.5, 5


def psnr(made: np.ndarray, true: np.ndarray) -> float:
    error = np.nanmean(np.square(made - true, dtype=np.float64))
    return float(-10 * np.log10(max(error, 10 ** (-_MOST_DECIBELS / 10))))


def ssim(made: np.ndarray, true: np.ndarray) -> float:
    """Wang et al. 2004, with their Gaussian window, averaged over the channels and the places where it fits."""

    def local(values: np.ndarray) -> np.ndarray:
        means = ndimage.gaussian_filter(values, _SSIM_SIGMA, radius=_SSIM_RADIUS, axes=(0, 1))
        margin = min(_SSIM_RADIUS, (min(values.shape[:2]) - 1) // 2)
        return means[margin : len(means) - margin, margin : means.shape[1] - margin]

    x, y = made.astype(np.float64), true.astype(np.float64)
    product, squares = local(x) * local(y), local(x) ** 2 + local(y) ** 2
    brightness = (2 * product + 0.01**2) / (squares + 0.01**2)
    structure = (2 * (local(x * y) - product) + 0.03**2) / (local(x * x + y * y) - squares + 0.03**2)
    known = (brightness * structure)[np.isfinite(product)]
    return float(known.mean()) if known.size else 0.0


def correlation(made: np.ndarray, true: np.ndarray) -> float:
    """Pearson's r, averaged over the channels. It is 0 for a channel that is constant."""
    x, y = (np.where(np.isnan(true), np.nan, each).reshape(-1, true.shape[2]) for each in (made, true))
    counts = np.maximum(1, np.isfinite(y).sum(0))
    x, y = (np.nan_to_num(each - np.nansum(each, 0) / counts) for each in (x, y))
    norms = np.sqrt(np.square(x, dtype=np.float64).sum(0) * np.square(y, dtype=np.float64).sum(0))
    return float(np.mean((x * y).sum(0, dtype=np.float64) / np.where(norms > 1e-9, norms, np.inf)))


def overlaps(made: np.ndarray, true: np.ndarray, classes: int) -> np.ndarray:
    """(2 classes,): the pixels of each class's intersection, and then of its union."""
    both = np.bincount(true[made == true], minlength=classes)
    of_made, of_true = (np.bincount(each.ravel(), minlength=classes) for each in (made, true))
    return np.concatenate([both, of_made + of_true - both])


def mean_iou(totals: np.ndarray) -> np.ndarray:
    """From `overlaps` (..., 2 classes) summed over pictures. A class that occurs in neither does not count."""
    both, either = np.split(totals, 2, axis=-1)
    return (both / np.where(either > 0, either, 1)).sum(-1) / (either > 0).sum(-1)
