// The built-in networks. Each line has a name for --model, in lower-case letters and digits, and a
// function `nn::Sequential Function(int64_t classes)` that a file of this folder defines, as cnn.cc
// does. `feedbench`, which has no libtorch, reads only the names.

FEEDBENCH_NETWORK("cnn", SmallCnn)
FEEDBENCH_NETWORK("resnet18", ResNet18)
FEEDBENCH_NETWORK("resnet50", ResNet50)
