// Decoding and resizing, one image at a time.

#include <cstdio>

// It needs FILE.
#include <jpeglib.h>

#include "bench/micro/corpus.h"
#include "common/machine.h"
#include "pipeline/image/decoder.h"
#include "pipeline/image/resize.h"
#include "pipeline/transform/crops.h"
#include "pipeline/transform/transform.h"
#include "pipeline/transform/transformer.h"

namespace feedbench::bench {
namespace {

struct Photo {
  std::span<const uint8_t> jpeg;
  uint64_t seed;
  pipeline::Size size;
  pipeline::Region crop;
};

// The JPEGs among the samples, each with its crop.
std::vector<Photo> Photos(const Corpus& corpus) {
  std::vector<Photo> photos;
  for (const pipeline::Batch& batch : corpus.batches) {
    const Tensor& encoded = *batch.Find(pipeline::kEncoded);
    for (int i = 0; i < batch.header.seeds_size(); ++i) {
      const auto bytes =
          batch.Bytes(encoded).first(encoded.row_splits(i + 1)).subspan(encoded.row_splits(i));
      const StatusOr<std::unique_ptr<pipeline::ImageDecoder>> image = pipeline::OpenImage(bytes);
      if (!image.ok() || bytes.front() != 0xff) continue;
      const uint64_t seed = batch.header.seeds(i);
      pipeline::Random random(seed);
      photos.push_back({bytes, seed, (*image)->size(),
                        pipeline::RandomAreaCrop((*image)->size(), pipeline::kUsualScale,
                                                 pipeline::kUsualRatio, random)});
    }
  }
  return photos;
}

// libjpeg-turbo and none of our code, so that the ceiling does not move with it.
void DecodeBare(std::span<const uint8_t> jpeg, const pipeline::Region& region,
                pipeline::Scratch& scratch) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct info{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_decompress(&info);
  jpeg_mem_src(&info, jpeg.data(), jpeg.size());
  jpeg_read_header(&info, TRUE);
  jpeg_start_decompress(&info);
  JDIMENSION left = region.x;
  JDIMENSION width = region.size.width;
  jpeg_crop_scanline(&info, &left, &width);
  jpeg_skip_scanlines(&info, region.y);
  const size_t stride = size_t{width} * info.output_components;
  uint8_t* row = scratch.Reserve(stride * region.size.height);
  for (int y = 0; y < region.size.height; ++y, row += stride) jpeg_read_scanlines(&info, &row, 1);
  jpeg_destroy_decompress(&info);
}

// Each thread gets its own `Work`, and goes through the photos from its own place.
template <typename Work>
benchmark::internal::Benchmark* Add(const char* name, const std::vector<Photo>& photos, Work work) {
  const auto run = [photos, work](benchmark::State& state) {
    if (photos.empty()) return state.SkipWithError("the data has no JPEG");
    Work own = work;
    size_t next = state.thread_index() * photos.size() / state.threads();
    for ([[maybe_unused]] auto iteration : state) own(photos[next++ % photos.size()]);
    state.SetItemsProcessed(state.iterations());
  };
  return benchmark::RegisterBenchmark(name, run)->UseRealTime()->Unit(benchmark::kMicrosecond);
}

// Resizing costs the same whatever the pixels hold.
auto Resizing(decltype(&pipeline::Resize) resize) {
  return [resize, x = pipeline::Filter(), y = pipeline::Filter(), in = pipeline::Scratch(),
          between = pipeline::Scratch(), out = pipeline::Scratch()](const Photo& photo) mutable {
    x.Build({photo.crop.x, photo.crop.size.width, pipeline::kCropSide, 0, pipeline::kCropSide});
    y.Build({photo.crop.y, photo.crop.size.height, pipeline::kCropSide, 0, pipeline::kCropSide});
    const pipeline::Size size{x.inputs, y.inputs};
    resize(
        {in.Reserve(size.pixels() * pipeline::kChannels), size.width * pipeline::kChannels, size},
        x, y, between, out.Reserve(x.outputs * y.outputs * pipeline::kChannels));
  };
}

auto Transforming(Recipe::Payload payload) {
  Recipe recipe;
  recipe.set_payload(payload);
  const auto train =
      std::make_shared<const pipeline::Transform>(*pipeline::Transform::Parse("train"));
  return
      [train, transformer = pipeline::Transformer(*train, recipe),
       boxes = std::span<pipeline::Box>(), out = pipeline::Scratch()](const Photo& photo) mutable {
        uint8_t* sample =
            out.Reserve(pipeline::Size{pipeline::kCropSide, pipeline::kCropSide}.pixels() *
                        pipeline::kChannels * sizeof(float));
        benchmark::DoNotOptimize(
            transformer.Apply({photo.jpeg, IMAGE_FILE, photo.seed}, boxes, sample));
      };
}

}  // namespace

void AddImageBenchmarks(const Corpus& corpus) {
  const std::vector<Photo> photos = Photos(corpus);
  const auto crop = [scratch = pipeline::Scratch()](const Photo& photo) mutable {
    DecodeBare(photo.jpeg, photo.crop, scratch);
  };
  Add("Decode/ceiling", photos, crop)->Threads(static_cast<int>(UsableCores()));
  Add("Decode/crop", photos, crop);
  Add("Decode/whole", photos, [scratch = pipeline::Scratch()](const Photo& photo) mutable {
    DecodeBare(photo.jpeg, {.size = photo.size}, scratch);
  });
  Add("Resize/vectors", photos, Resizing(pipeline::Resize));
  Add("Resize/reference", photos, Resizing(pipeline::ResizeReference));
  Add("Transform/uint8", photos, Transforming(Recipe::UINT8));
  Add("Transform/float32", photos, Transforming(Recipe::FLOAT32));
}

}  // namespace feedbench::bench
