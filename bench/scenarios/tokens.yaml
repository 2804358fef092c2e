# A language model's token shards: sequences of 4,096 16-bit tokens, in files of 96 MiB. The step is
# emulated, and assumed: 6 operations a parameter and token, for 1e9 parameters at 400 TFLOP/s.
generate: {format: records, samples: 12582912, shard_samples: 12288, record_bytes: 8KiB}
scale: 0.01  # 10 of 1,024 files, 1 GB
record_bytes: 8KiB
batch_size: 8
step: 492ms
min_utilization: 90%
device: none
duration: 10s
