"""Train a sample model on generated shapes, or draw the sample picture. Needs PyTorch."""

import argparse
import json
from pathlib import Path

import numpy as np
import pictures
import torch
from blocks import SIZE, Detector
from ssd import Ssd
from torch import Tensor
from yolo import Yolo

FOLDER = Path(__file__).parent
PICTURES = 8000
MOST_SHAPES = 10
BATCH = 16


def data_set(count: int, *, align_corners: bool) -> tuple[Tensor, Tensor]:
    """Resized pictures, and their shapes as `Detector.loss` takes them."""
    rng = np.random.default_rng(0)
    images = torch.empty(count, 3, SIZE, SIZE, dtype=torch.uint8)
    truths = torch.full((count, MOST_SHAPES, 5), -1.0)
    for i in range(count):
        picture, shapes = pictures.random_scene(rng, MOST_SHAPES)
        images[i] = pictures.stretch(picture, SIZE, align_corners=align_corners)
        for j, (label, box, _) in enumerate(shapes):
            truths[i, j] = torch.tensor([label, *np.divide(box, picture.size * 2)])
    return images, truths


def train(net: Detector, steps: int) -> None:
    images, truths = data_set(PICTURES, align_corners=net.align_corners)
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, steps, pct_start=0.1)
    total = 0.0
    for step in range(1, steps + 1):
        chosen = torch.randint(PICTURES, [BATCH])
        batch = images[chosen][:, torch.randperm(3)]  # Swapped channels make new colours.
        batch = batch.contiguous(memory_format=torch.channels_last).float()
        if step % 8 == 0:
            batch = (batch + 6 * torch.randn_like(batch)).clamp(0, 255)
        loss = net.loss(batch, truths[chosen])
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        total += loss.item()
        if step % 250 == 0:
            print(f"step {step}: loss {total / 250:.3f}", flush=True)
            total = 0.0


def write_picture() -> None:
    picture, shapes = pictures.showcase()
    picture.save(FOLDER / "shapes.png", optimize=True)
    rows = [json.dumps({"label": pictures.NAMES[s.label], "box": s.box}) for s in shapes]
    (FOLDER / "shapes.json").write_text("[\n  " + ",\n  ".join(rows) + "\n]\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["yolo", "ssd", "picture"])
    parser.add_argument("--steps", type=int, default=5000)
    args = parser.parse_args()
    if args.what == "picture":
        write_picture()
        return
    torch.set_num_threads(1)
    torch.manual_seed(0)
    net = Yolo() if args.what == "yolo" else Ssd()
    train(net, args.steps)
    net.save(FOLDER)


if __name__ == "__main__":
    main()
