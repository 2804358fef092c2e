"""Transform lists give torchvision's pixels."""

import numpy as np
import pytest
from harness import QUICK, assert_close, picture, stages, unwrapped
from shards import encoded, write
from torchvision import transforms
from torchvision.transforms import functional

SIZES = [(90, 61), (33, 70), (1, 1), (300, 4)]
LISTS = {
    "center_crop(40)": transforms.CenterCrop(40),
    "resize([30,50]), flip(1)": transforms.Compose([transforms.Resize((30, 50)), functional.hflip]),
    "flip(1), center_crop([9,35]), resize(20), resize([11,13])": transforms.Compose(
        [
            functional.hflip,
            transforms.CenterCrop((9, 35)),
            transforms.Resize(20),
            transforms.Resize((11, 13)),
        ]
    ),
    "resize(16), flip(1), center_crop(21)": transforms.Compose(
        [transforms.Resize(16), functional.hflip, transforms.CenterCrop(21)]
    ),
}


def folder(root, images):
    return write(root / "data", {f"{i:02}.png": encoded(image) for i, image in enumerate(images)})


@pytest.mark.parametrize("text", LISTS)
def test_geometry_equals_torchvisions(feedbench, tmp_path, text):
    sources = [picture(*size, 1) for size in SIZES]
    images = feedbench.dump(folder(tmp_path, sources), "--transform", text)[0]
    assert_close(images, np.stack([LISTS[text](source) for source in sources]))


@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation"])
@pytest.mark.parametrize("factor", [0.6, 1.4])
def test_colour_factors_equal_torchvisions(feedbench, tmp_path, name, factor):
    source = picture(64, 64, 2)
    text = f"color_jitter({name}=[{factor},{factor}])"
    image = feedbench.dump(folder(tmp_path, [source]), "--transform", text)[0][0]
    assert_close(image, getattr(functional, f"adjust_{name}")(source, factor))


@pytest.mark.parametrize("turn", [-0.3, 0.1])
def test_hue_equals_torchvisions(feedbench, tmp_path, turn):
    source = picture(600, 600, 2)
    text = f"color_jitter(hue=[{turn},{turn}])"
    image = feedbench.dump(folder(tmp_path, [source]), "--transform", text)[0][0]
    assert_close(image, functional.adjust_hue(source, turn))


def test_a_random_crop_takes_every_place_in_the_padded_image(feedbench, tmp_path):
    source = picture(6, 6, 3)
    images = feedbench.dump(
        folder(tmp_path, [source] * 90), "--transform", "random_crop(6, padding=1)"
    )[0]
    padded = np.asarray(functional.pad(source, 1))
    places = {padded[y : y + 6, x : x + 6].tobytes() for x in range(3) for y in range(3)}
    assert {image.tobytes() for image in images} == places


def test_a_scenarios_list_normalises_and_then_cuts_out_zeros(feedbench, tmp_path):
    source = picture(20, 20, 4).point(lambda value: value // 3)
    (tmp_path / "list.yaml").write_text(
        "payload: float32\ntransform:\n"
        "  - Normalise: {mean: [0.4, 0.6, 0.8], std: 0.5}\n  - cutout: 8\n"
    )
    images = feedbench.dump(folder(tmp_path, [source] * 5), "list.yaml")[0]
    expected = (np.asarray(source) / 255 - [0.4, 0.6, 0.8]) / 0.5
    holes = (np.abs(images) < 1e-5).all(axis=3)
    assert holes.sum(axis=(1, 2)).tolist() == [64] * 5
    assert len({hole.tobytes() for hole in holes}) > 1
    assert np.abs(images - expected)[~holes].max() < 1e-5


def test_cpu_time_is_spent_and_labelled_as_emulated(feedbench, images):
    options = [
        "--transform",
        "train, cpu_time(5 ms)",
        "--batch-size",
        4,
        "--mode",
        "remote",
        *QUICK,
    ]
    remote = feedbench.runs("run", "--data", images, *options, "--duration", "1s")["remote"]
    assert stages(remote)["decode"]["emulated"]
    assert remote["server"]["cpu_seconds_per_sample"]["median"] > 0.004
    screen = feedbench("run", "--data", images, *options, "--duration", "300ms")
    assert "whose cost is emulated" in unwrapped(screen)
