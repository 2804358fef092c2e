# For `peers`: workers by batch size on RANDOM, after "An Overview of the Data-Loader Landscape".
generate: {kind: noise, size: 256x256, samples: 45000, classes: 20}
scale: 0.025  # 1 is the full size
transform: [center_crop(256), flip, normalize, cutout(8)]
loaders: [pytorch, torchdata, deeplake, ffcv, webdataset, squirrel]
sweep: [peer_workers=0/1/2, batch_size=16/64/128]
device: none
