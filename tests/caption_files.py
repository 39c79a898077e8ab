"""Small files for the readers' tests, and plain views of what was read."""

import io
import tarfile

from PIL import Image

from bibridge.data.sources import Skip
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.reading import open_source


def picture(shade):
    return Image.new("RGB", (6, 5), (shade, 0, 0))


def png(shade):
    content = io.BytesIO()
    picture(shade).save(content, "PNG")
    return content.getvalue()


def encoded(content):
    """A number stands for a picture of that shade."""
    return (
        png(content)
        if isinstance(content, int)
        else content.encode()
        if isinstance(content, str)
        else content
    )


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encoded(content))
    return folder


def tar_bytes(members, mode="w"):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode=mode) as tar:
        for name, content in members.items() if isinstance(members, dict) else members:
            info = tarfile.TarInfo(name)
            info.size = len(encoded(content))
            tar.addfile(info, io.BytesIO(encoded(content)))
    return archive.getvalue()


def read(data, **options):
    """The (shade, captions, split) of each entry, and the reason of each skip, both sorted."""
    things = list(open_source(data, **options).read())
    entries = [(e.load().getpixel((0, 0))[0], e.captions, e.split) for e in things if isinstance(e, Entry)]
    return sorted(entries, key=lambda entry: entry[:2]), sorted(
        s.reason for s in things if isinstance(s, Skip)
    )
