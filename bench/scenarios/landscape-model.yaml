# For `peers`: RANDOM under ResNet-18. --model adds it to the other landscape scenarios too.
generate: {kind: noise, size: 256x256, samples: 45000, classes: 20}
scale: 0.025  # 1 is the full size
transform: [center_crop(256), flip, normalize, cutout(8)]
loaders: [pytorch, torchdata, deeplake, ffcv, webdataset, squirrel]
model: resnet18
batch_size: 16
peer_workers: 2
