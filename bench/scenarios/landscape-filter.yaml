# For `peers`: 2 of RANDOM's 20 classes. Each loader has all of the data, and leaves out the rest.
generate: {kind: noise, size: 256x256, samples: 45000, classes: 20}
scale: 0.1  # 1 is the full size
transform: [center_crop(256), flip, normalize, cutout(8)]
loaders: [pytorch, torchdata, deeplake, ffcv, webdataset, squirrel]
classes: [class00, class01]
batch_size: 16
peer_workers: 2
device: none
