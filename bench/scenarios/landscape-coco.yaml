# For `peers`: workers by batch size on a stand-in for COCO. --data takes the real one.
generate: {format: coco, size: 640x480, samples: 118287, classes: 80}
scale: 0.002  # 1 is the full size
transform: [random_crop(64), flip]
loaders: [pytorch, torchdata, deeplake, ffcv, webdataset, squirrel]
sweep: [peer_workers=0/1/2, batch_size=1/2/4]
device: none
