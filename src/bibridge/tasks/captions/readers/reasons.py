"""Why something is skipped, and what cures it."""

from bibridge.modalities.picture.files import CORRUPT_IMAGE, MISSING_FILE, TOO_MANY_PIXELS, UNSUPPORTED_IMAGE

NO_CAPTION = "image has no caption"
NOT_LISTED = "image has no caption in the table"
COMPANION = "mask or control image"
NO_IMAGE = "caption has no image"
EMPTY_CAPTION = "empty caption"
LONG_CAPTION = "caption too long"
NOT_TEXT = "caption is not text"
AMBIGUOUS_NAME = "several files have this name"
IMAGE_IS_LINK = "image is a link"
UNKNOWN_SPLIT = "unknown split"
MALFORMED_ROW = "malformed row"
LARGE_MEMBER = "file too large"
DAMAGED_TAR = "tar cut off or damaged"
DAMAGED_PARQUET = "Parquet file cut off or damaged"

NOT_LOST = (NOT_LISTED, COMPANION)
"""These pictures were never meant as pairs, so no number of them makes the data unusable."""

CURES = {
    NO_CAPTION: (
        "Expected a caption for each image: a row in a table such as metadata.csv (columns file_name and "
        "text), or a .txt, .caption or .json file with the image's name. Tables inside tars are not read. "
        "In a tar, --text-column names the field that holds the captions."
    ),
    NO_IMAGE: "Expected an image for each caption. --image-column names the column or the field that holds them.",
    EMPTY_CAPTION: "Expected some text for each image. --text-column names the column that holds it.",
    NOT_TEXT: "Expected text or a list of texts. --text-column names its column, and --encoding its encoding.",
    MISSING_FILE: "Expected the named images near the table. If they are elsewhere, give --image-root.",
    AMBIGUOUS_NAME: "Expected names that lead to one file each. Add their folders, or give --image-root.",
    IMAGE_IS_LINK: "Expected files, and links are never fetched. Download them first, as img2dataset does.",
    UNKNOWN_SPLIT: "Expected train, validation or test as the split. Change the values or rename the column.",
    MALFORMED_ROW: "Expected an image and a caption in each row. Quote the cells that hold the separator.",
    DAMAGED_TAR: "Expected whole tars. Copy or download them again.",
    DAMAGED_PARQUET: "Expected whole Parquet files. Copy or download them again.",
    CORRUPT_IMAGE: "Expected whole JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF files.",
    UNSUPPORTED_IMAGE: "Export the images as JPEG or PNG.",
    TOO_MANY_PIXELS: "Scale the images down.",
}
