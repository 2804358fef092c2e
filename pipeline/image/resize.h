#pragma once

#include <cstdint>

#include "pipeline/image/filter.h"
#include "pipeline/image/image.h"

namespace feedbench::pipeline {

// Filters the rows with `x`, rounds to 8 bits, then filters the columns with `y`, as Pillow does.
// `source` is the filters' inputs, and `out` gets x.outputs by y.outputs packed pixels.
// Uses the widest vectors that the CPU has. Every choice gives the same bytes.
void Resize(const Pixels& source, const Filter& x, const Filter& y, Scratch& scratch, uint8_t* out);

// The same in plain C++: the definition that the vector code is tested against.
void ResizeReference(const Pixels& source, const Filter& x, const Filter& y, Scratch& scratch,
                     uint8_t* out);

}  // namespace feedbench::pipeline
