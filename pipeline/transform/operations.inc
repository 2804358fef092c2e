// What a transform list may hold. Each line has a name, its parameters in order, and a function that
// a file of this folder defines, as cpu_time.cc does.

FEEDBENCH_OPERATION("resize", "size", AddResize)
FEEDBENCH_OPERATION("center_crop", "size", AddCentreCrop)
FEEDBENCH_OPERATION("random_crop", "size padding", AddRandomCrop)
FEEDBENCH_OPERATION("random_resized_crop", "size scale ratio", AddRandomResizedCrop)
FEEDBENCH_OPERATION("flip", "p", AddFlip)
FEEDBENCH_OPERATION("cutout", "size", AddCutout)
FEEDBENCH_OPERATION("color_jitter", "brightness contrast saturation hue", AddColorJitter)
FEEDBENCH_OPERATION("normalize", "mean std", AddNormalize)
FEEDBENCH_OPERATION("cpu_time", "time", AddCpuTime)
FEEDBENCH_OPERATION("wait", "time", AddWait)
