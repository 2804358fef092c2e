# For `peers`: one rank against two, on RANDOM.
generate: {kind: noise, size: 256x256, samples: 45000, classes: 20}
scale: 0.025  # 1 is the full size
transform: [center_crop(256), flip, normalize, cutout(8)]
loaders: [pytorch, torchdata, deeplake, ffcv, webdataset, squirrel]
sweep: [ranks=1/2]
peer_workers: 2
device: none
