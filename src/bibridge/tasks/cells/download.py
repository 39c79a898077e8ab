"""The DATA name `larry`: the in vitro experiment of Weinreb et al. 2020, fetched once from its authors."""

from pathlib import Path
from typing import Any, NamedTuple

from bibridge.data.anndata_files import open_annotated
from bibridge.data.larry import CLONES, COUNTS, GENES, METADATA
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, first_line, import_extra
from bibridge.runtime.files import cache_folder

LARRY = "larry"
_SITE = "https://kleintools.hms.harvard.edu/paper_websites/state_fate2020/"


class Remote(NamedTuple):
    ending: str
    sha256: str | None = None
    size: int | None = None


# The authors publish no checksums. These were recorded by a third party, who has none for the counts.
_FILES = (
    Remote(METADATA, "c88e02cc512205e7033e28bf512f5d0dd43b98ba547fdd4a196b4bd9b62d7c07"),
    Remote(GENES, "5672e137bcac196851b8dc44311b40fe61c428d6fd726dfae320b3fe5ddfffcd"),
    Remote(CLONES, "26258702f8ccb7c98884d4f91bdcd1d6f552d7f2dd5125358efe7ade2fdcc50d"),
    Remote(COUNTS, size=2_065_554_808),
)


def open_cells(data: Any) -> Any:
    """An AnnData from an object, a file, a folder of raw LARRY files, or the name `larry`."""
    if isinstance(data, str | Path) and str(data) == LARRY and not Path(data).exists():
        data = download_larry(cache_folder() / LARRY, _SITE, _FILES)
    return open_annotated(data)


def download_larry(folder: Path, site: str, files: tuple[Remote, ...]) -> Path:
    pooch = import_extra("pooch", "cells")
    for remote in files:
        path = folder / f"stateFate_inVitro_{remote.ending}.gz"
        if path.exists() and remote.size not in (None, path.stat().st_size):
            path.unlink()
        if not path.exists():
            size = f" ({remote.size / 1e9:.1f} GB)" if remote.size else ""
            check = (
                "SHA-256" if remote.sha256 else "size and gzip's own checksum, as no SHA-256 is known for it"
            )
            say(f"Downloading {path.name}{size} to {folder}. It is checked by its {check}.")
        try:
            pooch.Pooch(folder, site, {path.name: remote.sha256}).fetch(path.name)
            if remote.size not in (None, size_found := path.stat().st_size):
                path.unlink()
                raise ValueError(f"it has {size_found:,} bytes instead of {remote.size:,}")
        except (OSError, ValueError) as error:  # The errors of requests are OSErrors.
            raise BibridgeError(
                f"Could not download {site}{path.name}: {first_line(error)[:300]}\n"
                "Try again, or fetch the four files yourself and give their folder as DATA."
            ) from error
    return folder
