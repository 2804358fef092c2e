"""Trains ResNet-18 on a loader server's batches: python train.py HOST:PORT [EPOCHS]

Under torchrun it trains on every rank, each with its own part of the data.
"""

import os
import sys

import torch
import torchvision

import feedbench

gpu = torch.cuda.is_available()
device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if gpu else "cpu")
if gpu:
    torch.cuda.set_device(device)
if "RANK" in os.environ:
    torch.distributed.init_process_group("nccl" if gpu else "gloo")

with feedbench.RemoteLoader(sys.argv[1], batch_size=32, pin_memory=gpu) as loader:
    model = torchvision.models.resnet18(num_classes=loader.label_limit).to(device)
    if loader.world_size > 1:
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)

    for epoch in range(int(sys.argv[2]) if len(sys.argv) > 2 else 2):
        loader.set_epoch(epoch)
        for images, labels in loader:
            scores = model(feedbench.normalize(images, device))
            loss = torch.nn.functional.cross_entropy(scores, labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}; {loader.stats}")
