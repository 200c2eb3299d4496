"""One data set, saved in every format, type and layout that is read.

A saver gets a new folder and, for each split, images and their labels, sorted by class. It returns what
follows --data.
"""

import gzip
import io
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from peer import idx
from support import write_file
from tfrecord import record

SAVERS = {}


def saver(variants):
    """Registers the function once for each name, with these further arguments."""

    def register(save):
        for name, more in variants.items():
            SAVERS[f"{save.__name__}: {name}"] = lambda folder, splits, more=more: save(folder, splits, *more) or [
                folder
            ]

    return register


def picture(image, kind):
    """`kind` is a format, and perhaps a type of element or one of Pillow's modes."""
    file, (form, _, variant) = io.BytesIO(), kind.partition(" ")
    if form == "tifffile":
        tifffile.imwrite(file, image.astype(variant), photometric="minisblack" if image.ndim == 2 else "rgb")
    elif variant == "u2" and image.ndim == 2:
        Image.fromarray(image.astype(variant)).save(file, form)
    else:
        Image.fromarray(image).convert(variant if variant.isupper() else None).save(file, form, lossless=True)
    return file.getvalue()


def samples(splits):
    for split, (x, y) in splits.items():
        for number, (image, label) in enumerate(zip(x, y, strict=True)):
            yield split, f"{split}_{number:02}", image, label


KINDS = ["PNG", "PNG u2", "PNG RGBA", "BMP", "PPM", "WEBP", "TIFF", "TIFF RGBA"]
KINDS += [f"tifffile {dtype}" for dtype in ("u2", "i2", "u4", "f2", "f4", "f8")]
NESTINGS = ["seg_{0}/seg_{0}", "archive/{0}", "{0}_images", "{0}ing Set"]


@saver({kind: (kind, "{0}") for kind in KINDS} | {nesting: ("PNG", nesting) for nesting in NESTINGS})
def folders(folder, splits, kind, nesting):
    for split, name, image, label in samples(splits):
        write_file(f"{folder}/{nesting.format(split)}/{label}/{name}.png", picture(image, kind))


@saver(
    {
        "Kaggle": ("{0}", "{0}.csv", "id,label", "{name},{label}"),
        "one folder for all": ("images", "{0}.csv", "age,file,class", "33,images/{name}.png,{label}"),
        "Roboflow's classes": ("{0}", "{0}/_classes.csv", "filename, 0, 1, 2", "{name}.png, {one_hot}"),
        "Roboflow's boxes": ("{0}", "{0}/_annotations.csv", "filename,width,class", "{name}.png,9,{label}\n" * 2),
        "no header": ("{0}/images", "{0}/{0}_annotations.txt", "", "{name}.png\t{label}\t0\t0\t5\t5"),
    }
)
def lists(folder, splits, pictures, file, header, line):
    lines = {split: [] for split in splits}
    for split, name, image, label in samples(splits):
        write_file(f"{folder}/{pictures.format(split)}/{name}.png", picture(image, "PNG"))
        one_hot = ", ".join(str(int(label == other)) for other in range(3))
        lines[split].append(line.format(name=name, label=label, one_hot=one_hot))
    for split, own in lines.items():
        write_file(f"{folder}/{file.format(split)}", "\n".join([header, *reversed(own)]))


def channels_first(x):
    return np.moveaxis(x.reshape(*x.shape[:3], -1), -1, 1)


@saver(
    {
        dtype: (lambda x, dtype=dtype: x.astype(dtype),)
        for dtype in ("u1", "i2", ">u2", "i4", "i8", "u8", "f2", "f4", ">f8")
    }
    | {"channels first": (channels_first,), "Fortran": (np.asfortranarray,), "flat": (lambda x: x.reshape(len(x), -1),)}
)
def npy(folder, splits, convert):
    for split, (x, y) in splits.items():
        np.save(f"{folder}/x_{split}.npy", convert(x))
        np.save(f"{folder}/y_{split}.npy", y)


@saver(
    {
        "Keras": (np.savez, "x_{}", "y_{}", np.asarray),
        "compressed, one-hot": (np.savez_compressed, "X_{}", "Y_{}", lambda y: np.eye(3)[y]),
        "MedMNIST": (np.savez_compressed, "{}_images", "{}_labels", lambda y: y[:, None]),
        "labels as text": (np.savez, "x_{}", "y_{}", lambda y: np.char.add("é", y.astype(str))),
    }
)
def npz(folder, splits, save, inputs, labels, convert):
    arrays = {inputs.format(split): x for split, (x, _) in splits.items()}
    save(f"{folder}/set.npz", **arrays, **{labels.format(split): convert(y) for split, (_, y) in splits.items()})
    return [f"{folder}/set.npz"]


@saver({"a file for each split": (False,), "a file for each array": (True,)})
def unnamed_npz(folder, splits, apart):
    for split, (x, y) in splits.items():
        for name, arrays in {"-imgs": [x], "-labels": [y]}.items() if apart else [("", [x, y])]:
            np.savez(f"{folder}/{split}{name}.npz", *arrays)


@saver(
    {
        "CSV": ("csv", ",", "{}"),
        "gzip": ("csv.gz", ",", "{}"),
        "reals": ("tsv", "\t", "{}.0"),
        "commas": ("csv", ";", "{},0"),
    }
)
def table(folder, splits, extension, separator, cell):
    for split, (x, y) in splits.items():
        rows = [["label", *(f"pixel{i}" for i in range(x[0].size))]]
        rows += [[cell.format(value) for value in [label, *image.flat]] for image, label in zip(x, y, strict=True)]
        text = "".join(separator.join(row) + "\n" for row in rows).encode()
        write_file(f"{folder}/{split}.{extension}", gzip.compress(text) if "gz" in extension else text)


@saver(
    {
        "bytes": (np.ndarray.tobytes, bytes),
        "gzip": (np.ndarray.tobytes, gzip.compress),
        "PNG": (lambda image: picture(image, "PNG"), bytes),
        "deep PNG": (lambda image: picture(image, "PNG u2"), bytes),
        "whole numbers": (lambda image: image.ravel().astype("i8"), bytes),
        "floats": (lambda image: image.ravel().astype("f4"), bytes),
    }
)
def tfrecord(folder, splits, convert, pack):
    for split, (x, y) in splits.items():
        records = [record(image=convert(image), label=label) for image, label in zip(x, y, strict=True)]
        write_file(f"{folder}/{split}.tfrecord", pack(b"".join(records)))


@saver({"as stored": (False,), "transposed": (True,)})
def idx_files(folder, splits, transposed):
    for split, (x, y) in splits.items():
        idx.write_split(Path(folder), split, x.swapaxes(1, 2) if transposed else x, y.astype("u1"))
    return [folder, *["--transpose"] * transposed]


@saver({"binaries": ()})
def cifar(folder, splits):
    for split, (x, y) in splits.items():
        write_file(
            f"{folder}/{split}.bin", np.column_stack([y, channels_first(x).reshape(len(x), -1)]).astype("u1").tobytes()
        )
    write_file(f"{folder}/batches.meta.txt", "a\nb\nc\n")
