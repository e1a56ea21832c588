"""The one way that a file becomes pixels, in training and in prediction."""

import io
import struct
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms, PngImagePlugin, UnidentifiedImageError
from pillow_heif import register_heif_opener

register_heif_opener()

Source = Path | bytes | Image.Image
Resizing = Callable[[int, int], tuple[int, int]]
FORMATS_WITH_SIGNATURE = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "JPEG2000", "PPM", "QOI", "PSD")
# Other files can pass for these by chance. Left out: video, data arrays, and EPS, which runs Ghostscript.
FORMATS = (*FORMATS_WITH_SIGNATURE, "DDS", "SUN", "XPM", "XBM", "SGI", "PCX", "DIB", "ICO", "TGA")
TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
MAX_PIXELS = 420_000_000  # pixel-shift medium-format cameras reach 400 million
MAX_BYTES = 3 * 2**30  # such a picture as a 16-bit TIFF
NO_MARGINS = (0.0, 0.0, 0.0, 0.0)


class UnreadableImage(Exception):
    """The message is the cause."""


def raise_pillows_limits() -> None:
    """They hold for the whole process, so only our own commands call this. A host program keeps its own."""
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow warns above this, and refuses above twice this
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    warnings.filterwarnings("ignore", "(Possibly c|C)orrupt EXIF|Metadata Warning", module="PIL")
    PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # editors write megabytes of history there


def store_side(image_size: int) -> int:
    """Images are kept a quarter larger than the network's input, so that crops hold detail."""
    return image_size * 5 // 4


def check_file_size(path: Path) -> None:
    size = path.stat().st_size
    if size == 0:
        raise UnreadableImage("the file is empty")
    if size > MAX_BYTES:
        raise UnreadableImage(f"the file is over the limit of {MAX_BYTES >> 30} GiB")


def decode(source: Source, side: int, margins: Sequence[float] = NO_MARGINS) -> np.ndarray:
    """The whole upright picture, less its margins, squeezed to sRGB uint8 [side, side, 3]."""
    return decode_resized(source, lambda *_: (side, side), 2 * side, margins)


def decode_resized(source: Source, size: Resizing, enough: int, margins: Sequence[float]) -> np.ndarray:
    """The same at the `size` that its width and height call for. JPEG skips detail beyond `enough` px a side."""
    with opened(source) as image:
        image.draft(None, (enough, enough))
        return np.asarray(_as_srgb(image, size, margins))


def kept_box(size: tuple[int, int], margins: Sequence[float]) -> tuple[int, int, int, int]:
    """Left, top, right and bottom."""
    (width, height), (left, top, right, bottom) = size, margins
    return int(left * width), int(top * height), width - int(right * width), height - int(bottom * height)


def decode_whole(source: Source) -> Image.Image:
    """The upright sRGB picture at its own size."""
    with opened(source) as image:
        return _as_srgb(image, None, NO_MARGINS)


@contextmanager
def opened(source: Source) -> Iterator[Image.Image]:
    try:
        if isinstance(source, Image.Image):
            source.load()  # so that no draft shrinks the caller's picture
            yield source
            return
        if isinstance(source, Path):
            check_file_size(source)
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS) as image:
            yield image
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise UnreadableImage(f"the picture is over the limit of {limit:,} pixels") from None
    except UnidentifiedImageError:
        raise UnreadableImage(_why_unknown(source)) from None
    # Pillow's decoders report damage with any of these.
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, TypeError, IndexError, struct.error) as error:
        raise UnreadableImage(getattr(error, "strerror", None) or str(error)) from error


def _why_unknown(source: Source) -> str:
    if isinstance(source, Path) and source.suffix.lower() in (".tif", ".tiff"):
        return "damaged, or a kind of TIFF that Pillow does not read, such as floating-point colour"
    return "not a JPEG, PNG or other image that Pillow reads"


def _upright(image: Image.Image) -> Image.Image:
    """Reads the orientation alone: `exif_transpose` also rewrites the EXIF, and fails on any mistyped tag."""
    image.load()  # which turns a TIFF by itself
    try:
        turn = TO_UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except SyntaxError, ValueError, struct.error:  # viewers, too, show a picture whose EXIF is damaged
        return image
    return image if turn is None else image.transpose(turn)


def _as_srgb(image: Image.Image, size: Resizing | None, margins: Sequence[float]) -> Image.Image:
    profile = image.info.get("icc_profile")
    image = _opaque_8_bit(_upright(image))
    if any(margins):  # a real crop, because resizing a box would blend in pixels from outside it
        image = image.crop(kept_box(image.size, margins))
    if size:
        image = image.resize(size(*image.size), Image.Resampling.BICUBIC, reducing_gap=3)
    transform = _to_srgb(profile, image.mode) if isinstance(profile, bytes) else None
    return transform.apply(image) if transform else image.convert("RGB")


def _opaque_8_bit(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # One fixed scale: stretching each picture would erase its brightness, which is style.
        values, white = np.asarray(image, np.float32), 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise UnreadableImage(f"its values leave the range 0 to {white}, so white is unknown")
        values = np.where(values == image.info.get("transparency", -1), white, values)
        return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")


@lru_cache(maxsize=32)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.getOpenProfile(io.BytesIO(profile))
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:  # viewers, too, ignore a broken or mismatched profile
        return None
