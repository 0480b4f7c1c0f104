"""Classify a photograph with a pretrained ResNet-18, every layer in shadowref.

Run ``python -m examples.resnet [PHOTOGRAPH]``. It needs Pillow, safetensors and
huggingface_hub, and scikit-learn for the default photograph.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import shadowref as sr
from examples.checkpoints import Checkpoint

Weights = dict[str, np.ndarray]

MODEL = "timm/resnet18.a1_in1k"
#: MODEL's files do not name ImageNet's classes. This model's configuration does.
NAMES_FROM = "microsoft/resnet-50"
STAGES, BLOCKS_PER_STAGE = 4, 2
# How the model expects its images to be prepared.
SIDE, CROP_SHARE = 224, 0.95
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
TOP = 5


def conv_norm(w: Weights, conv: str, norm: str, x: Any, stride: int = 1) -> sr.Exp:
    filters = w[f"{conv}.weight"]
    x = sr.conv(x, filters, stride=stride, padding=filters.shape[-1] // 2)
    mean, var = w[f"{norm}.running_mean"], w[f"{norm}.running_var"]
    return sr.batch_norm(x, w[f"{norm}.weight"], w[f"{norm}.bias"], mean=mean, var=var)


def block(w: Weights, name: str, x: sr.Exp, stride: int) -> sr.Exp:
    y = sr.op.relu(conv_norm(w, f"{name}.conv1", f"{name}.bn1", x, stride))
    y = conv_norm(w, f"{name}.conv2", f"{name}.bn2", y)
    if stride > 1:  # the shortcut has to shrink too
        x = conv_norm(w, f"{name}.downsample.0", f"{name}.downsample.1", x, stride)
    return sr.op.relu(x + y)


def logits(weights: Weights, images: np.ndarray | sr.Exp) -> sr.Exp:
    """Score the classes of ``(N, 3, H, W)`` images, as one lazy expression."""
    x = sr.op.relu(conv_norm(weights, "conv1", "bn1", images, stride=2))
    x = sr.max_pool(x, 3, 2, padding=1)
    for stage in range(1, STAGES + 1):
        for n in range(BLOCKS_PER_STAGE):
            stride = 2 if stage > 1 and n == 0 else 1
            x = block(weights, f"layer{stage}.{n}", x, stride)
    features = sr.adaptive_avg_pool(x, 1).reshape(x.shape[:2])
    return features @ weights["fc.weight"].T + weights["fc.bias"]


def load_images(path: Path | None = None) -> np.ndarray:
    """Make a batch of one from the central square of a photograph."""
    from PIL import Image, ImageOps

    if path:
        photograph = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    else:
        from sklearn.datasets import load_sample_image

        photograph = Image.fromarray(load_sample_image("china.jpg"))
    side = int(SIDE / CROP_SHARE)
    square = ImageOps.fit(photograph, (side, side), Image.Resampling.BICUBIC)
    crop = slice((side - SIDE) // 2, (side + SIDE) // 2)
    pixels = (np.asarray(square, np.float32)[crop, crop] / 255 - MEAN) / STD
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photograph", nargs="?", type=Path)
    parser.add_argument(
        "--weights",
        type=Path,
        metavar="FOLDER",
        help="holds config.json and model.safetensors",
    )
    args = parser.parse_args()
    checkpoint = Checkpoint(MODEL, args.weights)
    checkpoint.config({"architecture": "resnet18"})
    # Constants are packed for the kernels once, and not in every call.
    weights: Any = {k: sr.constant(v) for k, v in checkpoint.weights()}
    names = {}
    if not args.weights:  # a folder means no download
        names = Checkpoint(NAMES_FROM).config({})["id2label"]

    @sr.compile  # with more images, all but the first two would be replays
    def classify(images: sr.Tensor) -> sr.Exp:
        return sr.softmax(logits(weights, images))

    chances = classify(load_images(args.photograph)).numpy()[0]
    for label in np.argsort(-chances)[:TOP]:
        print(f"{chances[label]:6.1%}  {names.get(str(label), f'class {label}')}")


if __name__ == "__main__":
    main()
