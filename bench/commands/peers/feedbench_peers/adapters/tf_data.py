# /// script
# dependencies = ["tensorflow-cpu==2.22.0"]
# ///
"""tf.data over interleaved TFRecords, decoding only the crop, with antialiasing."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import tensorflow as tf
import torch

from feedbench_peers.samples import Samples
from feedbench_peers.transforms import Operation
from feedbench_peers.work import Epochs, Work

OPTIONS = {"antialias": True, "shuffle": 1000}


def check(work: Work) -> None:
    work.refuse_s3("reads S3 only through tensorflow-io, which its adapter does not install")


def convert(samples: Samples, folder: Path, options: dict[str, Any]) -> None:
    for number, shard in enumerate(samples.shards()):
        with tf.io.TFRecordWriter(str(folder / f"{number:06}.tfrecord")) as writer:
            for image, label, id in shard:
                example = tf.train.Example()
                example.features.feature["image"].bytes_list.value.append(image)
                example.features.feature["numbers"].int64_list.value.extend([label, id])
                writer.write(example.SerializeToString())


def _area(shape: Any, it: Operation) -> Any:
    """Top, left, height and width."""
    corner, size, _ = tf.image.sample_distorted_bounding_box(
        shape,
        tf.zeros([1, 0, 4]),
        min_object_covered=0,
        aspect_ratio_range=it.interval("ratio"),
        area_range=it.interval("scale"),
        max_attempts=10,
        use_image_if_no_bounding_boxes=True,
    )
    return tf.concat([corner[:2], size[:2]], 0)


def _resize(image: Any, size: Any, antialias: bool) -> Any:
    return tf.cast(tf.image.resize(image, size, antialias=antialias) + 0.5, tf.uint8)


def _apply(image: Any, it: Operation, antialias: bool) -> Any:
    sides = tf.shape(image)[:2]
    match it.name:
        case "random_resized_crop":
            area = tf.unstack(_area(tf.shape(image), it))
            return _resize(tf.image.crop_to_bounding_box(image, *area), it.size, antialias)
        case "resize":
            size = sides * it.short_side // tf.reduce_min(sides) if it.short_side else it.size
            return _resize(image, size, antialias)
        case "center_crop":
            top, left = tf.unstack(tf.cast(tf.round((sides - it.size) / 2), tf.int32))
            return tf.image.crop_to_bounding_box(image, top, left, *it.size)
        case "random_crop" if not it.number("padding"):
            return tf.image.random_crop(image, [*it.size, 3])
        case "flip":
            flips = tf.random.uniform([]) < it.number("p")
            return tf.cond(flips, lambda: tf.reverse(image, [1]), lambda: image)
        case "cutout":
            corner = tf.random.uniform([2], maxval=2**30, dtype=tf.int32) % (sides - it.size + 1)
            hole = tf.ones([*it.size, 1], tf.uint8)
            mask = tf.image.pad_to_bounding_box(hole, corner[0], corner[1], sides[0], sides[1])
            return tf.where(mask > 0, tf.constant(it.fill, tf.uint8), image)
    it.refuse()


def _load_sample(operations: list[Operation], antialias: bool, example: Any) -> Any:
    stored, first = example["image"], operations[0]
    decoding = {"channels": 3, "dct_method": "INTEGER_ACCURATE" if antialias else "INTEGER_FAST"}

    def whole() -> Any:
        return _apply(tf.io.decode_jpeg(stored, **decoding), first, antialias)

    def cropped() -> Any:
        area = _area(tf.io.extract_jpeg_shape(stored), first)
        return _resize(tf.io.decode_and_crop_jpeg(stored, area, **decoding), first.size, antialias)

    fused = first.name == "random_resized_crop"
    image = tf.cond(tf.io.is_jpeg(stored), cropped, whole) if fused else whole()
    for operation in operations[1:]:
        image = _apply(image, operation, antialias)
    return image, example["numbers"][0], example["numbers"][1]


def dataset_of(work: Work) -> Any:
    """This rank's batches, each with its epoch. It has no end, since an iterator starts slowly."""
    fields = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "numbers": tf.io.FixedLenFeature([2], tf.int64),
    }
    files = work.files[work.rank :: work.ranks]
    parallel = {"num_parallel_calls": tf.data.AUTOTUNE, "deterministic": False}
    dataset = (
        tf.data.Dataset.from_tensor_slices(files)
        .shuffle(len(files))
        .interleave(tf.data.TFRecordDataset, cycle_length=4, **parallel)
        .shuffle(work.options["shuffle"])
    )
    parse = partial(tf.io.parse_single_example, features=fields)
    if work.filtered:
        wanted = tf.constant(work.wanted)
        dataset = dataset.filter(lambda record: wanted[parse(record)["numbers"][1]])
    load_sample = partial(_load_sample, work.transform.operations, work.options["antialias"])
    # Without AutoGraph, which would rewrite the adapter's own Python.
    plain = tf.autograph.experimental.do_not_convert(lambda record: load_sample(parse(record)))
    options = tf.data.Options()
    options.threading.private_threadpool_size = work.threads
    options.threading.max_intra_op_parallelism = 1
    batches = dataset.map(plain, **parallel).batch(work.batch_size)
    epochs = tf.data.Dataset.counter()
    return epochs.flat_map(lambda at: batches.map(lambda *it: (at, it))).with_options(options)


def epochs_of(dataset: Any) -> Epochs:
    def next_epoch() -> Iterator[Any]:
        for _, batch in next(epochs)[1]:
            yield [torch.from_dlpack(tf.experimental.dlpack.to_dlpack(part)) for part in batch]

    epochs = itertools.groupby(dataset.prefetch(tf.data.AUTOTUNE), lambda item: item[0].numpy())
    return (next_epoch() for _ in itertools.count())


def load(work: Work) -> Epochs:
    return epochs_of(dataset_of(work))
