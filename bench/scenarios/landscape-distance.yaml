# For `peers`: RANDOM on S3 at three emulated distances. Write it there with `feedbench generate`,
# and pass --data and --peer-data. The disk's figures are those of landscape-ranks at one rank.
generate: {kind: noise, size: 256x256, samples: 45000, classes: 20}
scale: 0.025  # 1 is the full size
transform: [center_crop(256), flip, normalize, cutout(8)]
loaders: [pytorch-s3, torchdata, deeplake, ffcv, webdataset, squirrel]
sweep: [storage_link.rtt=0ms/17ms/60ms]
peer_workers: 2
device: none
