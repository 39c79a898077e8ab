"""How alike two pictures are. Tones are (H, W, channels) from 0 to 1, and labels are class numbers."""

import numpy as np
from scipy import ndimage

_MOST_DECIBELS = 100
_SSIM_SIGMA, _SSIM_RADIUS = 1.5, 5


def psnr(made: np.ndarray, true: np.ndarray) -> float:
    error = np.square(made - true, dtype=np.float64).mean()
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
    return float((brightness * structure).mean())


def edges(tones: np.ndarray) -> float:
    """The mean absolute difference of horizontal neighbours. A blur has little, and speckle has much."""
    return float(np.abs(np.diff(tones, axis=1)).sum() / max(1, tones[:, 1:].size))


def overlaps(made: np.ndarray, true: np.ndarray, classes: int) -> np.ndarray:
    """(2 classes,): the pixels of each class's intersection, and then of its union."""
    both = np.bincount(true[made == true], minlength=classes)
    either = (
        np.bincount(made.ravel(), minlength=classes) + np.bincount(true.ravel(), minlength=classes) - both
    )
    return np.concatenate([both, either])


def mean_iou(totals: np.ndarray) -> np.ndarray:
    """From `overlaps` (..., 2 classes) summed over pictures. A class that occurs in neither does not count."""
    both, either = np.split(totals, 2, axis=-1)
    return (both / np.where(either > 0, either, 1)).sum(-1) / (either > 0).sum(-1)
