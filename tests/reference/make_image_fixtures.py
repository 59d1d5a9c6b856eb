"""Writes tests/fixtures/images: pictures in the forms that people save, and for each of a few
processors the inputs that Transformers' Pillow backend makes of them.

Each processor's folder has its config and expected.f32: the inputs of all pictures, in the order of
their names. Only the first processor is given every picture; the others get those in `shapes`.
"""

import io
import json
import shutil
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps  # type: ignore[import-not-found, unused-ignore]
from transformers import ConvNextImageProcessorPil, ViTImageProcessorPil
from transformers.image_utils import load_image

FOLDER = Path(__file__).parents[1] / "fixtures/images"
RANDOM = np.random.default_rng(0)
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
PROCESSORS: dict[str, dict[str, Any]] = {
    "convnext": {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 8, **IMAGENET},
    "vit": {"size": {"height": 5, "width": 9}},
    "lanczos_crop": {
        "size": {"shortest_edge": 12},
        "resample": 1,
        "do_center_crop": True,
        "crop_size": 7,
        "do_normalize": False,
    },
    "padded": {
        "do_resize": False,
        "do_center_crop": True,
        "crop_size": {"height": 8, "width": 7},
        "do_rescale": False,
    },
}
# The first column, the first row and the steps of each pass of an interlaced PNG.
ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
ADAM7 += [(0, 1, 1, 2)]


def noise(width: int, height: int, channels: int = 3, levels: int = 256) -> Any:
    return RANDOM.integers(levels, size=(height, width, channels))


def picture(width: int = 19, height: int = 13, mode: str = "RGB") -> Image.Image:
    pixels = noise(width, height, Image.getmodebands(mode))
    return Image.frombytes(mode, (width, height), pixels.astype(np.uint8).tobytes())


def saved(image: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def exif(orientation: int, endian: str = ">") -> bytes:
    tags = Image.Exif()
    tags.endian = endian
    tags[0x10F] = "maker"
    tags[0x112] = orientation
    return bytes(tags.tobytes())


def chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(pixels: Any, depth: int, interlaced: bool = False, after: bytes = b"") -> bytes:
    """For the forms that Pillow does not write."""
    height, width, channels = pixels.shape
    pixels = pixels.astype(f">u{depth // 8}")
    passes = [pixels[y::dy, x::dx] for x, y, dx, dy in ADAM7] if interlaced else [pixels]
    rows = b"".join(b"\0" + row.tobytes() for part in passes for row in part if row.size)
    colour = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    body = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + after
    return b"\x89PNG\r\n\x1a\n" + body + chunk(b"IEND", b"")


def forms() -> dict[str, bytes]:
    files = {
        f"exif{number}.jpg": saved(picture(), "JPEG", exif=exif(number, "<>"[number % 2]))
        for number in range(1, 9)
    }
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    second = {"save_all": True, "append_images": [picture()]}
    return files | {
        "alpha.png": saved(picture(mode="RGBA"), "PNG"),
        "bilevel.png": saved(picture().convert("1"), "PNG"),
        "cmyk.jpg": saved(picture(mode="CMYK"), "JPEG"),
        "deep.png": png(noise(11, 9, 4, 65536), 16),
        "deep_grey.png": png(noise(11, 9, 1, 65536), 16),
        "exif.png": saved(picture(), "PNG", exif=exif(8)),
        "exif_last.png": png(noise(11, 9), 8, after=chunk(b"eXIf", exif(7)[6:])),
        "full_chroma.JPEG": saved(picture(), "JPEG", subsampling=0),
        "grey.JPG": saved(picture(mode="L"), "JPEG"),
        "grey_alpha.PNG": saved(picture(mode="LA"), "PNG"),
        "interlaced.png": png(noise(19, 13), 8, interlaced=True),
        "interlaced_deep.png": png(noise(3, 4, 2, 65536), 16, interlaced=True),
        "interlaced_row.png": png(noise(9, 1), 8, interlaced=True),
        "jpeg_inside.png": saved(picture(), "JPEG"),
        "palette.png": saved(picture().quantize(13), "PNG", transparency=2),
        "progressive.jpg": saved(picture(), "JPEG", progressive=True),
        "restarts.jpg": saved(picture(), "JPEG", restart_marker_blocks=1),
        "stereo.mpo": saved(picture(), "MPO", **second),
        "trailer.jpg": saved(picture(), "JPEG") + b"\0\0\0\x18ftypmp42",
        "xmp.jpg": saved(picture(), "JPEG", xmp=xmp),
    }


def shapes() -> dict[str, bytes]:
    return {
        "dot.png": saved(picture(1, 1), "PNG"),
        "pole.png": saved(picture(2, 210), "PNG"),
        "small.png": saved(picture(4, 5), "PNG", exif=exif(3)),
        "turned.png": saved(picture(37, 22), "PNG", exif=exif(6)),
    }


def loaded(path: Path) -> Image.Image:
    with Image.open(path) as image:
        if image.mode != "I;16":
            upright: Image.Image = load_image(str(path))
            return upright
        # Pillow would clip these to 255, though it takes the high byte of 16-bit colours.
        levels = np.asarray(ImageOps.exif_transpose(image)) >> 8
        return Image.fromarray(levels.astype(np.uint8)).convert("RGB")


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    for kind, files in {"forms": forms(), "shapes": shapes()}.items():
        (FOLDER / "pictures" / kind).mkdir(parents=True)
        for name, content in files.items():
            (FOLDER / "pictures" / kind / name).write_bytes(content)
    for name, config in PROCESSORS.items():
        folder = FOLDER / name
        folder.mkdir()
        (folder / "preprocessor_config.json").write_text(json.dumps(config) + "\n")
        is_first = name == "convnext"
        backend = ConvNextImageProcessorPil if is_first else ViTImageProcessorPil
        processor = backend.from_pretrained(folder)
        paths = sorted(FOLDER.glob("pictures/*/*" if is_first else "pictures/shapes/*"))
        inputs = [processor(loaded(path))["pixel_values"][0] for path in paths]
        np.stack(inputs).astype("<f4").tofile(folder / "expected.f32")


if __name__ == "__main__":
    main()
