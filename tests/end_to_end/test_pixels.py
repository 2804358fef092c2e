"""The pixels are torchvision's."""

import os
from pathlib import Path

import numpy as np
import pytest
from harness import picture
from PIL import Image
from torchvision import datasets, transforms

EVAL = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224)])
SIZES = [(500, 375), (375, 500), (343, 256), (256, 256), (1, 1), (3000, 20), (99, 99), (2000, 1500)]


def assert_close(ours, reference):
    difference = np.abs(ours.astype(int) - np.asarray(reference))
    assert difference.max() <= 2
    assert np.count_nonzero(difference == 2) <= difference.size // 1_000_000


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
    images, labels, keys = feedbench.dump(root, "--transform", "none")
    assert labels.tolist() == [-1] * 10
    for image, key in zip(images, keys, strict=True):
        assert np.array_equal(image, rgb(root / key)), key


@pytest.mark.parametrize("folder", ["photos", "images"])
def test_public_images_equal_pillows_or_are_refused_by_name(feedbench, tmp_path, folder):
    if "FEEDBENCH_TEST_DATA" not in os.environ:
        pytest.skip("FEEDBENCH_TEST_DATA is not set")
    root = Path(os.environ["FEEDBENCH_TEST_DATA"]) / folder
    options = ["--transform", "eval", "--on-bad-sample", "skip", "--out", "out"]
    *skipped, _ = feedbench("dump", "--data", root, *options).splitlines()
    for line in skipped:
        assert line.endswith(("not supported", "image, not a JPEG or PNG image"))
    keys = (tmp_path / "out" / "keys.txt").read_text().splitlines()
    assert len(keys) > 60
    reference = np.stack([EVAL(rgb(root / key)) for key in keys])
    assert_close(np.load(tmp_path / "out" / "images.npy"), reference)
