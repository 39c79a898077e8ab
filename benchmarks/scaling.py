"""Whether `prepare` and `train` cost the same per pair on 100,000 and on 1,000,000 generated pairs.

    python benchmarks/scaling.py [--pairs 1000000] [--folder DIR]

The bars: from a tenth of the pairs to all of them, time per pair and peak anonymous memory each grow by at
most 20%, and the trainer waits for data under 5% of the time. A missed bar exits with 1.
Images and network are tiny, so that nothing hides the cost of handling the data. Every job is a new process
with one thread for arithmetic. It needs Linux, and 2.5 GB of disk for a million pairs. It prints Markdown.
A smaller size is only a trial: the codecs' sample, and so the memory, grows up to 100,000 captions.
"""

import argparse
import io
import json
import multiprocessing
import os
import platform
import re
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image

TARS, SIDE, WORDS, WORDS_PER_CAPTION, BATCH = 100, 8, 64, 4, 500
SETTINGS = {
    "image": {"size": SIDE, "grid": 2, "channels": 16},
    "text": {"tokens": WORDS_PER_CAPTION},
    "network": {"width": 32, "depth": 1, "source_mlp": 32},
    "train": {"batch_size": BATCH},
}
MOST_GROWTH, MOST_WAITING = 0.2, 0.05
EXTRAPOLATED_PAIRS = 100_000_000

Figures = dict[str, float]


def write_tars(folder: Path, pairs_each: int) -> list[Path]:
    """Noise with random words. Every image differs, and one header serves them all."""
    generator, values = np.random.default_rng(0), 3 * SIDE**2
    words = np.array(["".join(word) for word in generator.choice(list("abcdefghijklmnop"), (WORDS, 5))])
    Image.new("RGB", (SIDE, SIDE)).save(blank := io.BytesIO(), "BMP")
    header = blank.getvalue()[:-values]
    paths = [folder / f"{number:05d}.tar" for number in range(TARS)]
    for path in paths:
        pixels = generator.integers(256, size=(pairs_each, values), dtype=np.uint8)
        captions = generator.choice(words, (pairs_each, WORDS_PER_CAPTION)).tolist()
        with path.open("wb") as tar:
            for row, (image, caption) in enumerate(zip(pixels, captions, strict=True)):
                tar.write(tar_member(f"{row}.bmp", header + image.tobytes()))
                tar.write(tar_member(f"{row}.txt", " ".join(caption).encode()))
            tar.write(bytes(2 * tarfile.BLOCKSIZE))
    return paths


def tar_member(name: str, content: bytes) -> bytes:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    return member.tobuf(tarfile.USTAR_FORMAT) + content + bytes(-len(content) % tarfile.BLOCKSIZE)


def prepare(tars: list[Path], store: Path, pairs: int) -> Figures:
    from bibridge import prepare
    from bibridge.data.store import CONTENTS, HEADER_FILE, Store
    from bibridge.runtime.allocator import keep_freed_memory

    keep_freed_memory()
    began = time.time()
    prepare(tars, store, set=SETTINGS, device="cpu")
    ended, fitted = time.time(), (store / CONTENTS / HEADER_FILE).stat().st_mtime
    if (found := Store(store).pairs.total()) != pairs:
        raise RuntimeError(f"The store has {found:,} pairs, not {pairs:,}.")
    size = sum(path.stat().st_size for path in (store / "shards").rglob("*.*"))
    # Fitting sees a sample of fixed size. Counted in, it would flatter the larger run.
    return {"fitting": fitted - began, "time": (ended - fitted) / pairs, "bytes": size / pairs}


def train(store: Path, model: Path, steps: int) -> Figures:
    from bibridge import train
    from bibridge.data.store import Store
    from bibridge.runtime.allocator import keep_freed_memory

    keep_freed_memory()
    train(store, model, steps=steps, set=SETTINGS, device="cpu")
    log = [json.loads(line) for line in (model / "progress" / "log.jsonl").read_text().splitlines()]
    # Each line has the mean wait of the steps since the line before.
    waited = sum(
        line["data_wait"] * (line["step"] - last["step"]) for last, line in pairwise([{"step": 0}, *log])
    )
    stream, began = Store(store).stream("train", seed=1), time.perf_counter()
    for step in range(steps):
        stream.take(np.arange(step * BATCH, (step + 1) * BATCH))
    reading, seconds, pairs = time.perf_counter() - began, log[-1]["seconds"], steps * BATCH
    return {"time": seconds / pairs, "waiting": waited / seconds, "reading": reading / pairs}


def measured(job: Callable[..., Figures], *arguments: object) -> Figures:
    """With the peak of anonymous memory, which leaves out mapped files, since the system can drop those."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        status = Path(f"/proc/{fresh.submit(os.getpid).result()}/status")
        running, peak = fresh.submit(job, *arguments), 0
        while not wait([running], timeout=0.02).done:
            peak = max([peak, *map(int, re.findall(r"RssAnon:\s+(\d+) kB", status.read_text()))])
        return running.result() | {"memory": peak * 1024}


def report(sizes: tuple[int, int], steps: int, prepared: list[Figures], trained: list[Figures]) -> bool:
    """Prints the figures, and returns whether they meet the bars."""
    print(f"Measured on {processor()}, with one thread. Each run trains on {steps * BATCH:,} pairs.\n")
    print(f"| | {sizes[0]:,} pairs | {sizes[1]:,} pairs | Growth | Bar |\n|---|---|---|---|---|")
    met = []

    def row(label: str, runs: list[Figures], key: str, scale: float, unit: str, bar: str = "") -> None:
        small, large = (run[key] for run in runs)
        growth, verdict = f"{large / small - 1:+.1%}" if bar != "waiting" else "", ""
        if bar:
            met.append(
                large <= (1 + MOST_GROWTH) * small if bar == "growth" else max(small, large) < MOST_WAITING
            )
            limit = f"At most +{MOST_GROWTH:.0%}" if bar == "growth" else f"Under {MOST_WAITING:.0%}"
            verdict = f"{limit}: {'met' if met[-1] else 'MISSED'}"
        print(f"| {label} | {small * scale:,.1f}{unit} | {large * scale:,.1f}{unit} | {growth} | {verdict} |")

    row("`prepare`: fitting the codecs, once", prepared, "fitting", 1, " s")
    row("`prepare`: time per pair after that", prepared, "time", 1e6, " µs", "growth")
    row("`prepare`: peak anonymous memory", prepared, "memory", 1e-6, " MB", "growth")
    row("Store: size per pair", prepared, "bytes", 1, " B")
    row("`train`: time per pair", trained, "time", 1e6, " µs", "growth")
    row("`train`: peak anonymous memory", trained, "memory", 1e-6, " MB", "growth")
    row("`train`: waiting for data", trained, "waiting", 100, "%", "waiting")
    row("Shuffling and reading alone: time per pair", trained, "reading", 1e6, " µs")

    encoding, size = (prepared[1][key] * EXTRAPOLATED_PAIRS for key in ("time", "bytes"))
    learning, reading = (trained[1][key] * EXTRAPOLATED_PAIRS for key in ("time", "reading"))
    print(
        f"\nAt the larger run's rates, {EXTRAPOLATED_PAIRS:,} such pairs take {encoding / 3600:.1f} core-hours "
        f"to prepare and {size / 1e9:.1f} GB to store.\nOne pass of training takes {learning / 3600:.1f} "
        f"core-hours, of which shuffling and reading are {reading / 60:.1f} minutes."
    )
    return all(met)


def processor() -> str:
    names = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return f"{names[0] if names else platform.machine()} ({len(os.sched_getaffinity(0))} cores available)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pairs", type=int, default=1_000_000, help="the larger size")
    parser.add_argument("--folder", type=Path, help="where the temporary files go")
    options = parser.parse_args()
    if options.pairs < 10 * BATCH or options.pairs % TARS:
        parser.error(f"--pairs must be a multiple of {TARS}, and at least {10 * BATCH:,}")
    if sys.platform != "linux":
        parser.error("anonymous memory is read from Linux's /proc")
    os.environ |= {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    sizes, pairs_each = (options.pairs // 10, options.pairs), options.pairs // TARS
    # Equal steps give both runs the same fixed costs. A quarter of a pass crosses a window of the shuffle.
    steps = options.pairs // (4 * BATCH)
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        tars = write_tars(folder, pairs_each)
        prepared = [measured(prepare, tars[: n // pairs_each], folder / f"store-{n}", n) for n in sizes]
        trained = [measured(train, folder / f"store-{n}", folder / f"model-{n}", steps) for n in sizes]
    sys.exit(not report(sizes, steps, prepared, trained))


if __name__ == "__main__":
    main()
