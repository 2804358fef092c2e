#include "pipeline/fetcher.h"

namespace feedbench::pipeline {
namespace {

class SampleFetcher final : public Fetcher {
 public:
  SampleFetcher(const Dataset& dataset, const Recipe& recipe, std::unique_ptr<Reader> reader)
      : dataset_(dataset), schedule_(dataset.size(), recipe), reader_(std::move(reader)) {}

  Fetch Plan(uint64_t step, bool /*last*/) override {
    Fetch fetch{schedule_.Picks(step)};
    for (const Schedule::Pick& pick : fetch.picks)
      fetch.needed_bytes += dataset_.sample(pick.id).length;
    fetch.start = [this, picks = fetch.picks](std::span<uint8_t> into, Reader::Done done) {
      std::vector<Read> reads;
      reads.reserve(picks.size());
      for (const Schedule::Pick& pick : picks) {
        const Sample& sample = dataset_.sample(pick.id);
        reads.push_back(
            {dataset_.index->objects[sample.object], sample.offset, into.first(sample.length)});
        into = into.subspan(sample.length);
      }
      reader_->Submit(std::move(reads), std::move(done));
    };
    return fetch;
  }

  void TakeTraffic(Traffic& traffic) override {
    reader_->TakeTraffic(traffic);
    traffic.set_spent_bytes(traffic.read_bytes());
    traffic.set_useful_bytes(traffic.read_bytes());
  }

 private:
  const Dataset& dataset_;
  const Schedule schedule_;
  const std::unique_ptr<Reader> reader_;
};

}  // namespace

std::unique_ptr<Fetcher> NewSampleFetcher(const Dataset& dataset, const Recipe& recipe,
                                          std::unique_ptr<Reader> reader) {
  return std::make_unique<SampleFetcher>(dataset, recipe, std::move(reader));
}

}  // namespace feedbench::pipeline
