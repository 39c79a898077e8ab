"""A new modality in one file: spoken digits and their words, both ways. It needs `pip install librosa`.

    python examples/spoken_digits.py fsdd.parquet [MINUTES]
    bibridge --plugin examples/spoken_digits.py evaluate fsdd.parquet --model runs/digits

The data is a Parquet file with the columns audio, text and split, such as the Free Spoken Digit Dataset
(Jackson et al., CC BY-SA 4.0).
"""

import io
import sys
from dataclasses import dataclass
from pathlib import Path

import librosa
import numpy as np
import pyarrow.parquet as pq
import soundfile
from scipy import ndimage

import bibridge
from bibridge.plugins import Codec, Task, register_codec, register_task

RATE, WINDOW, HOP = 8000, 256, 64
DECIBELS = 60


def spectrogram(clip, bands, frames):
    """(bands, frames) decibels below the loudest. Silence is cut off, and the rest is stretched to one length."""
    spoken, _ = librosa.effects.trim(clip, top_db=30, frame_length=WINDOW, hop_length=HOP)
    spoken = librosa.util.fix_length(spoken, size=max(WINDOW, len(spoken)))
    power = librosa.feature.melspectrogram(y=spoken, sr=RATE, n_fft=WINDOW, hop_length=HOP, n_mels=bands)
    levels = librosa.power_to_db(power, ref=np.max, top_db=DECIBELS)
    return ndimage.zoom(levels, (1, frames / levels.shape[1]), order=1, mode="nearest")


@register_codec("log-mel")
@dataclass
class LogMel(Codec):
    """A clip is an array of samples at 8 kHz. Its endpoint is the leading principal components of its spectrogram."""

    bands: int
    frames: int
    mean: np.ndarray
    axes: np.ndarray
    scale: float

    @classmethod
    def fit(cls, items, *, bands: int = 40, frames: int = 24, components: int = 96):
        rows = np.array([spectrogram(clip, bands, frames).ravel() for clip in items])
        mean = rows.mean(0)
        axes = np.linalg.svd(rows - mean, full_matrices=False).Vh[:components]
        return cls(bands, frames, mean, axes, float(((rows - mean) @ axes.T).std()))

    def encode(self, items):
        rows = np.array([spectrogram(clip, self.bands, self.frames).ravel() for clip in items])
        return (rows - self.mean) @ self.axes.T / self.scale

    def decode(self, endpoints):
        """Clips of 0.4 seconds, whose phase Griffin-Lim finds."""
        levels = (endpoints.numpy() * self.scale @ self.axes + self.mean).reshape(-1, self.bands, self.frames)
        levels = ndimage.zoom(levels, (1, 1, 0.4 * RATE / HOP / self.frames), order=1, mode="nearest")
        filters = librosa.filters.mel(sr=RATE, n_fft=WINDOW, n_mels=self.bands)
        magnitudes = np.sqrt((np.linalg.pinv(filters) @ librosa.db_to_power(levels)).clip(min=0))
        clips = librosa.griffinlim(magnitudes, hop_length=HOP, n_fft=WINDOW, random_state=0)
        return list(0.9 * librosa.util.normalize(clips, axis=1))


@register_task("spoken-digits")
class SpokenDigits(Task):
    defaults = {"network.width": 192, "train.patience": 30}  # noqa: RUF012

    def claims(self, data):
        is_parquet = isinstance(data, str | Path) and str(data).endswith(".parquet") and Path(data).is_file()
        return is_parquet and {"audio", "text"} <= set(pq.read_schema(data).names)

    def read(self, data):
        table = pq.read_table(data).to_pydict()
        files = [audio["bytes"] if isinstance(audio, dict) else audio for audio in table["audio"]]
        clips = [librosa.load(io.BytesIO(file), sr=RATE)[0] for file in files]
        return bibridge.Pairs(table["text"], clips, codecs=("text", "log-mel"), splits=table["split"])

    def scores(self, made, true, reverse):
        return {"Named rightly": [a == b for a, b in zip(made, true, strict=True)]} if reverse else {}


def main(data, **budget):
    pipe = bibridge.train(data, out="runs/digits", **budget)
    pairs = SpokenDigits().read(data)
    words, test = np.array(pairs.source), np.array(pairs.splits) == "test"
    named = pipe.translate(
        [clip for clip, held_out in zip(pairs.target, test, strict=True) if held_out], reverse=True
    )
    print(f"Test clips named rightly: {np.mean(named == words[test]):.1%}")

    spoken = pipe.translate(list(words[test]))
    made, real = (
        np.array([spectrogram(clip, 40, 24).ravel() for clip in clips]) for clips in (spoken, pairs.target)
    )
    nearest = [np.square(real[test] - row).sum(1).argmin() for row in made]
    right = np.mean(words[test][nearest] == words[test])
    print(f"Generated clips whose nearest test clip is the right digit: {right:.1%}")
    for word, clip in dict(zip(words[test], spoken, strict=True)).items():
        soundfile.write(Path("runs/digits/progress") / f"{Path(word).name}.wav", clip, RATE)


if __name__ == "__main__":
    main(sys.argv[1], minutes=float(sys.argv[2]) if sys.argv[2:] else 5)
