"""The pixels are torchvision's."""

import os
import struct

import numpy as np
import pytest
from harness import assert_close, picture
from PIL import Image, ImageOps
from shards import encoded, write
from torchvision import datasets, transforms

EVAL = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224)])
SIZES = [(500, 375), (375, 500), (343, 256), (256, 256), (1, 1), (3000, 20), (99, 99), (2000, 1500)]


def rgb(path):
    image = Image.open(path)
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGB")


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    root = tmp_path_factory.mktemp("varied")
    for folder in ("a", "a/deeper", "a-b", "B"):
        (root / folder).mkdir()
    for seed, size in enumerate(SIZES):
        picture(*size, seed).save(root / "a" / f"{seed}.jpg", quality=95, subsampling=0)
        picture(*size, seed).save(root / "a/deeper" / f"{seed}.JPEG", subsampling=2)
        picture(*size, seed).save(root / "a-b" / f"{seed}.jpg", subsampling=1, progressive=True)
        picture(*size, seed).save(root / "B" / f"{seed}.png", compress_level=1)
    return root


def test_eval_equals_torchvisions_image_folder(feedbench, varied):
    reference = datasets.ImageFolder(varied, EVAL)
    images, labels, keys = feedbench.dump(varied, "--transform", "eval")
    assert keys == [os.path.relpath(path, varied) for path, _ in reference.samples]
    assert labels.tolist() == reference.targets
    assert_close(images, np.stack([image for image, _ in reference]))


def test_float32_is_normalised_as_torchvision_does(feedbench, varied):
    images, _, _ = feedbench.dump(varied)
    floats, _, _ = feedbench.dump(varied, "--payload", "float32")
    normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    for ours, image in zip(floats, images, strict=True):
        expected = normalise(transforms.functional.to_tensor(image)).permute(1, 2, 0)
        assert np.abs(ours - expected.numpy()).max() < 1e-5


def test_train_is_a_resized_crop_that_may_be_mirrored(feedbench, tmp_path):
    source = picture(12, 10, 0)
    (tmp_path / "same").mkdir()
    for index in range(16):
        source.save(tmp_path / "same" / f"{index}.png")
    boxes = [
        (left, top, right, bottom)
        for right in range(13)
        for left in range(right - 1)
        for bottom in range(11)
        for top in range(bottom - 1)
    ]
    crops = np.stack([source.crop(box).resize((224, 224), Image.BILINEAR) for box in boxes])
    found = set()
    for image in feedbench.dump(tmp_path / "same")[0]:
        views = np.stack([image, image[:, ::-1]])
        distances = np.abs(views[:, None, ::16, ::16].astype(int) - crops[:, ::16, ::16])
        mirrored, box = divmod(distances.sum(axis=(2, 3, 4)).argmin(), len(boxes))
        assert_close(views[mirrored], crops[box])
        found.add((mirrored, box))
    assert len(found) > 12
    assert {mirrored for mirrored, _ in found} == {0, 1}


def test_every_colour_mode_becomes_pillows_rgb(feedbench, tmp_path):
    source = picture(67, 45, 0)
    root = tmp_path / "modes"
    root.mkdir()
    for mode in ("1", "L", "LA", "P", "RGBA"):
        source.convert(mode).save(root / f"{mode}.png")
    source.convert("P").save(root / "transparent.png", transparency=3)
    source.convert("L").save(root / "grey.jpg")
    Image.merge("CMYK", [*source.split(), source.convert("L")]).save(root / "cmyk.jpg")
    Image.fromarray(np.asarray(source.convert("L"), dtype=np.uint16) * 257).save(root / "deep.png")
    source.save(root / "misnamed.JPEG", format="PNG")
    # The last byte of Adobe's segment says what the channels are.
    ycck = bytearray((root / "cmyk.jpg").read_bytes())
    ycck[ycck.index(b"Adobe") + 11] = 2
    (root / "ycck.jpg").write_bytes(ycck)
    images, labels, keys = feedbench.dump(root, "--transform", "none")
    assert labels.tolist() == [-1] * 11
    for image, key in zip(images, keys, strict=True):
        assert np.array_equal(image, rgb(root / key)), key


def bitmap(bits, compression, extra, pixels, height=45):
    head = struct.pack(
        "<IiiHHI12xII", 40, 67, height, 1, bits, compression, len(extra) // 4 * (bits <= 8), 0
    )
    return b"BM" + struct.pack("<III", 0, 0, 54 + len(extra)) + head + extra + pixels


def other_formats():
    source = picture(67, 45, 0)
    clear = source.copy()
    clear.putalpha(picture(67, 45, 1).convert("L"))
    deep = np.asarray(source, dtype=np.uint16) * 251
    noise = np.random.default_rng(0).bytes(20_000)
    runs = (b"\x20\x05\x00\x23" + noise[:35] + b"\0\0\0") * 45 + b"\0\1"
    files = {
        "lossy.webp": encoded(source, "WEBP"),
        "alpha.webp": encoded(clear, "WEBP", lossless=True),
        "moving.webp": encoded(source, "WEBP", save_all=True, append_images=[clear]),
        "alpha.tif": encoded(clear, "TIFF", compression="tiff_lzw"),
        "jpeg.tif": encoded(source, "TIFF", compression="jpeg"),
        "fax.tif": encoded(source.convert("1"), "TIFF", compression="group4"),
        "deep.tif": encoded(Image.fromarray(deep[..., 0]), "TIFF"),
        "upside-down.tif": encoded(source, "TIFF", tiffinfo={274: 3}, compression="tiff_lzw"),
        "inks.tif": encoded(Image.merge("CMYK", clear.split()), "TIFF"),
        "alpha.bmp": encoded(clear, "BMP"),
        "555.bmp": bitmap(16, 0, b"", noise),
        "565.bmp": bitmap(16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F), noise),
        "top-down.bmp": bitmap(4, 0, noise[:64], noise, height=-45),
        "runs.bmp": bitmap(8, 1, noise[:1024], runs),
        "deep.ppm": b"P6 67 45 65535\n" + deep.astype(">u2").tobytes(),
        "deep.pgm": b"P5 67 45 65535\n" + deep[..., 0].astype(">u2").tobytes(),
        "plain.ppm": b"P3\n# note\n67 45\n100\n" + b" ".join(b"%d" % (v % 101) for v in deep.flat),
    }
    for mode in ("1", "L", "P", "RGB"):
        files[f"{mode}.bmp"] = encoded(source.convert(mode), "BMP")
        files[f"{mode}.tiff"] = encoded(source.convert(mode), "TIFF")
    return files | {
        f"{mode}.pgm": encoded(source.convert(mode), "PPM") for mode in ("1", "L", "RGB")
    }


def test_webp_tiff_bmp_and_pnm_become_pillows_rgb(feedbench, tmp_path):
    files = other_formats()
    images, _, keys = feedbench.dump(write(tmp_path / "data", files), "--transform", "none")
    assert keys == sorted(files)
    assert [
        key
        for image, key in zip(images, keys, strict=True)
        if not np.array_equal(image, rgb(tmp_path / "data" / key))
    ] == []


def test_a_cut_off_file_of_any_format_is_bad_whatever_the_crop(feedbench, tmp_path):
    files = {
        key: contents[: min(len(contents) * 3 // 4, 1200)]
        for key, contents in other_formats().items()
    }
    write(tmp_path / "data", {**files, "good.png": encoded(picture(9, 9, 0))})
    options = ["--transform", "center_crop(1)", "--on-bad-sample", "skip", "--out", "out"]
    *skipped, _ = feedbench("dump", "--data", "data", *options).splitlines()
    assert [line.split(":")[0] for line in skipped if "ends early" in line] == [
        f"skipped {key}" for key in sorted(files)
    ]


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP"])
def test_orientation_is_ignored_unless_asked_for(feedbench, tmp_path, form):
    exif = Image.Exif()
    for number in range(10):
        exif[0x112] = number
        write(tmp_path / "data", {f"{number}.jpg": encoded(picture(50, 37, 0), form, exif=exif)})
    crop = transforms.CenterCrop((21, 30))
    sources = [Image.open(tmp_path / "data" / f"{number}.jpg") for number in range(10)]
    for options, turn in ([], Image.Image.copy), (["--apply-orientation"], ImageOps.exif_transpose):
        images = feedbench.dump("data", "--transform", "center_crop([21,30])", *options)[0]
        assert np.array_equal(images, np.stack([crop(turn(source)) for source in sources]))


@pytest.mark.parametrize("folder", ["photos", "images", "shards/coco/images"])
def test_public_images_equal_pillows_or_are_refused_by_name(feedbench, tmp_path, public, folder):
    root = public / folder
    options = ["--transform", "eval", "--on-bad-sample", "skip", "--out", "out"]
    *skipped, _ = feedbench("dump", "--data", root, *options).splitlines()
    for line in skipped:
        assert line.endswith(
            ("12-bit JPEG is not supported", "hierarchical JPEG are not supported")
        )
    keys = (tmp_path / "out" / "keys.txt").read_text().splitlines()
    assert len(keys) >= 60
    reference = np.stack([EVAL(rgb(root / key)) for key in keys])
    assert_close(np.load(tmp_path / "out" / "images.npy"), reference)
