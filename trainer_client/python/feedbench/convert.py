"""feedbench-convert: writes Hugging Face Parquet, or pickled CIFAR, as WebDataset shards."""

import argparse
import codecs
import importlib
import io
import os
import pickle
import shutil
import sys
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

# An image file's bytes, and its label if it has one.
Sample = tuple[bytes, int | None]

_SIGNATURES = {b"\xff\xd8": "jpg", b"\x89PNG": "png", b"RIFF": "webp", b"BM": "bmp"}
_SIGNATURES |= {b"II*\0": "tiff", b"MM\0*": "tiff"}
_USUAL_LABELS = ("label", "labels", "fine_label", "class", "target")


class ConversionError(Exception):
    pass


def _optional(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ConversionError(f"this needs {module}; install feedbench[convert]") from None


def _choose(what: str, given: str | None, usual: Iterable[str], present: list[str]) -> str | None:
    if given == "none" or given in present:
        return None if given == "none" else given
    if given is not None:
        raise ConversionError(f"it has no {what} '{given}', only {', '.join(present)}")
    return next((name for name in usual if name in present), None)


def read_parquet(path: Path, image_field: str | None, label_field: str | None) -> Iterator[Sample]:
    """An image column is struct<bytes, path>, or plain bytes."""
    types, file = _optional("pyarrow.types"), _optional("pyarrow.parquet").ParquetFile(path)
    schema = file.schema_arrow
    images = [it.name for it in schema if types.is_struct(it.type) and "bytes" in str(it.type)]
    images += [it.name for it in schema if types.is_binary(it.type)]
    image = _choose("column", image_field, images, schema.names)
    label = _choose("column", label_field, _USUAL_LABELS, schema.names)
    if image is None:
        raise ConversionError(f"none of its columns holds images: {', '.join(schema.names)}")
    if label and not types.is_integer(schema.field(label).type):
        raise ConversionError(f"'{label}' holds no integers; pass another --label-field, or none")
    batches = file.iter_batches(256, columns=[image, label] if label else [image])
    for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
        stored = row[image].get("bytes") if isinstance(row[image], dict) else row[image]
        if not isinstance(stored, bytes):
            raise ConversionError(f"row {number} has no image bytes in '{image}'")
        # Hugging Face marks an unlabelled sample with -1.
        value = row[label] if label else None
        yield stored, None if value is None or value < 0 else value


class _ArraysOnly(pickle.Unpickler):
    """Any other global would let the file run code."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {"ndarray": np.ndarray, "dtype": np.dtype}
        allowed |= {"_reconstruct": np.empty(0).__reduce__()[0]}  # type: ignore[dict-item]
        if module.split(".")[0] == "numpy" and name in allowed:
            return allowed[name]
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _: codecs.encode(text, "latin1")
        raise ConversionError(f"it refers to {module}.{name}, and only arrays are unpickled")


def read_cifar(path: Path, label_field: str | None) -> Iterator[Sample]:
    """As PNG, which loses nothing."""
    with path.open("rb") as file:
        loaded = _ArraysOnly(file, encoding="latin1").load()
    pairs = loaded.items() if isinstance(loaded, dict) else []
    fields = {key.decode() if isinstance(key, bytes) else key: value for key, value in pairs}
    if getattr(fields.get("data"), "shape", ())[1:] != (3072,):
        raise ConversionError("it is no CIFAR batch: it has no `data` of 3,072 bytes a sample")
    label = _choose("field", label_field, ("labels", "fine_labels"), list(fields))
    labels = fields[label] if label else [None] * len(fields["data"])
    pillow = _optional("PIL.Image")
    for planes, value in zip(fields["data"], labels, strict=True):
        png = io.BytesIO()
        pillow.fromarray(planes.reshape(3, 32, 32).transpose(1, 2, 0)).save(png, "PNG")
        yield png.getvalue(), value


def find_files(source: Path) -> list[Path]:
    """In a folder, one split: its Parquet files, or CIFAR's training batches."""
    if not source.is_dir():
        return [source]
    files = sorted(it for it in source.rglob("*.parquet") if not it.name.startswith("."))
    splits = {"train", "test", "validation", "valid", "val", "dev"}
    found = {word for it in files for word in (it.parent.name, it.stem.split("-")[0])} & splits
    if len(found) > 1:
        names = " and ".join(sorted(found))
        raise ConversionError(f"{source} holds the splits {names}; name the files of one")
    files = files or sorted(source.glob("data_batch_[0-9]")) or list(source.glob("train"))
    if not files:
        raise ConversionError(f"{source} holds no Parquet files, and no pickled CIFAR")
    return files


def read_all(files: list[Path], image: str | None, label: str | None) -> Iterator[Sample]:
    for path in files:
        try:
            with path.open("rb") as file:
                head = file.read(4)
            if head != b"PAR1" and not head.startswith(b"\x80"):
                raise ConversionError("it is neither Parquet nor a pickle")
            yield from (
                read_parquet(path, image, label) if head == b"PAR1" else read_cifar(path, label)
            )
        except (ConversionError, OSError, ValueError, EOFError, pickle.UnpicklingError) as error:
            raise ConversionError(f"reading {path}: {error}") from None


def add_member(shard: tarfile.TarFile, name: str, contents: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(contents)
    shard.addfile(member, io.BytesIO(contents))


def write_shards(samples: Iterator[Sample], folder: Path, shard_bytes: float) -> int:
    """Returns the count of samples."""
    count = shards = 0
    sample = next(samples, None)
    while sample:
        with tarfile.open(folder / f"shard-{shards:06}.tar", "w") as shard:
            while sample and shard.offset < shard_bytes:
                image, label = sample
                kind = next((v for k, v in _SIGNATURES.items() if image.startswith(k)), "jpg")
                if label is not None:
                    add_member(shard, f"{count:09}.cls", b"%d" % label)
                add_member(shard, f"{count:09}.{kind}", image)
                count, sample = count + 1, next(samples, None)
        shards += 1
    return count


def convert(arguments: argparse.Namespace) -> int:
    out: Path = arguments.out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ConversionError(f"{arguments.out} is not empty")
    files = [file for source in arguments.sources for file in find_files(source)]
    partial = out.with_name(f"{out.name}.{os.getpid()}.partial")
    partial.mkdir(parents=True)
    try:
        samples = read_all(files, arguments.image_field, arguments.label_field)
        count = write_shards(samples, partial, arguments.shard_megabytes * 1e6)
        if count == 0:
            raise ConversionError("there are no samples")
        partial.replace(out)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return count


def main() -> None:
    parser = argparse.ArgumentParser("feedbench-convert", description=__doc__.partition(": ")[2])
    parser.add_argument("sources", nargs="+", type=Path, metavar="SOURCE", help="a file or folder")
    parser.add_argument("--out", required=True, type=Path, help="a new or empty folder")
    parser.add_argument("--image-field", help="default: the first column of images")
    parser.add_argument("--label-field", help="or none. Default: the usual ones")
    parser.add_argument("--shard-megabytes", type=float, default=100, help="default: 100")
    arguments = parser.parse_args()
    if not arguments.shard_megabytes > 0:
        parser.error("--shard-megabytes must be positive")
    try:
        count = convert(arguments)
    except (ConversionError, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"wrote {count:,} samples to {arguments.out}")


if __name__ == "__main__":
    main()
