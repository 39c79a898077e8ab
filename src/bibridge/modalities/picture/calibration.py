"""How large a picture's pixels are, and where on Earth they lie."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

# The tags of GeoTIFF 1.1.
PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, GEO_KEYS = 33550, 33922, 34264, 34735
GEO_TAGS = (PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, GEO_KEYS, 34736, 34737)
_RASTER_TYPE_KEY, _PIXEL_IS_POINT = 1025, 2
_MICRONS = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}
_MICRONS |= dict.fromkeys(("um", "micron", "microns", "\u00b5m", "\u03bcm", "\\u00B5m"), 1.0)


@dataclass(frozen=True)
class Calibration:
    style: str = ""
    """Either "imagej" or "ome", for a file that follows one of them."""
    resolution: tuple[float, float] | None = None
    """Pixels to the unit, across and down."""
    resolution_unit: int = 1
    """TIFF's code: 1 for none, 2 for inches and 3 for centimetres."""
    attributes: dict[str, Any] = field(default_factory=dict)
    """ImageJ's or OME's own words for sizes, spacings and their units."""
    geotags: dict[int, Any] = field(default_factory=dict)

    @property
    def is_known(self) -> bool:
        """A resolution in inches is what a printer or a screen was set to."""
        return bool(self.attributes or self.geotags or (self.resolution and self.resolution_unit == 3))

    @property
    def pixel_size(self) -> tuple[float, str] | None:
        """A pixel's width, and its unit."""
        if PIXEL_SCALE in self.geotags:
            return self.geotags[PIXEL_SCALE][0], "map units"
        if size := self.attributes.get("PhysicalSizeX"):
            unit = self.attributes.get("PhysicalSizeXUnit", "um")
        elif self.resolution:
            size = 1 / self.resolution[0]
            unit = self.attributes.get("unit", "cm" * (self.resolution_unit == 3))
        else:
            return None
        return (size * _MICRONS[unit], "\u00b5m") if unit in _MICRONS else None

    def enlarged(self, factor: float) -> Self:
        """For the same view with `factor` times as many pixels along each side."""
        if factor == 1:
            return self
        sizes = self.attributes.keys() & {"PhysicalSizeX", "PhysicalSizeY"}
        attributes = self.attributes | {name: self.attributes[name] / factor for name in sizes}
        resolution = self.resolution and (self.resolution[0] * factor, self.resolution[1] * factor)
        return replace(self, resolution=resolution, attributes=attributes, geotags=self._geotags_at(factor))

    def _geotags_at(self, factor: float) -> dict[int, Any]:
        tags, keys = dict(self.geotags), self.geotags.get(GEO_KEYS, ())
        # Places count from the first pixel's corner, or else from its centre, which moves.
        from_centre = (_RASTER_TYPE_KEY, _PIXEL_IS_POINT) in zip(keys[4::4], keys[7::4], strict=False)
        shift = (factor - 1) / 2 * from_centre
        if PIXEL_SCALE in tags:
            across, down, *up = tags[PIXEL_SCALE]
            tags[PIXEL_SCALE] = (across / factor, down / factor, *up)
        if TIE_POINTS in tags:
            points = np.array(tags[TIE_POINTS], float).reshape(-1, 6)
            points[:, :2] = points[:, :2] * factor + shift
            tags[TIE_POINTS] = tuple(points.ravel().tolist())
        if TRANSFORMATION in tags:
            matrix = np.array(tags[TRANSFORMATION], float).reshape(4, 4)
            matrix[:, :2] /= factor
            matrix[:, 3] -= shift * matrix[:, :2].sum(1)
            tags[TRANSFORMATION] = tuple(matrix.ravel().tolist())
        return tags
