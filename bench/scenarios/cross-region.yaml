# Can a distant loader keep an accelerator busy? The link and the step are emulated.
batch_size: 32
step: 50ms
link: cross-region
device: none
