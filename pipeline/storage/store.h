#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/clock.h"
#include "common/status.h"

namespace feedbench {

struct Object {
  // Relative to the store's root, with `/` between parts.
  std::string key;
  uint64_t size = 0;
  // Changes with the contents, in stores that can tell.
  std::string version;
};

// Fills `into` from `offset` on. The object and the memory must outlive the read.
struct Read {
  const Object* object = nullptr;
  uint64_t offset = 0;
  std::span<uint8_t> into;
};

// Keeps a bounded number of reads in flight, begun in the order submitted. One thread submits.
// The destructor abandons what is unfinished, and returns once no memory or callback is in use.
class Reader {
 public:
  // Gets the group's first failure, which names the object, and when its first read was issued.
  // A range past an object's end is kOutOfRange. May be called on any thread.
  using Done = std::function<void(Status status, Instant began)>;

  virtual ~Reader() = default;
  virtual void Submit(std::vector<Read> group, Done done) = 0;
};

// A read-only set of named objects. Any number of threads may share one.
class Store {
 public:
  virtual ~Store() = default;

  // "file", "mount" (files on a network or FUSE file system), "s3" or "memory".
  virtual std::string_view kind() const = 0;

  // Every object, in no particular order.
  virtual StatusOr<std::vector<Object>> List() const = 0;

  // The store must outlive the reader.
  virtual std::unique_ptr<Reader> NewReader(size_t reads_in_flight) const = 0;
};

// A distant store needs more, to hide its round trips.
inline uint32_t DefaultReadsInFlight(std::string_view kind) {
  return kind == "s3" || kind == "mount" ? 64 : 16;
}

// Adds objects to a store, each whole or not at all. Any number of threads may share one.
class Writer {
 public:
  virtual ~Writer() = default;
  virtual Status Write(const std::string& key, std::span<const uint8_t> bytes) = 0;
};

// `url` is a path, file://PATH or s3://BUCKET/PREFIX.
StatusOr<std::unique_ptr<Store>> OpenStore(std::string_view url);

// Refuses a place that already holds anything.
StatusOr<std::unique_ptr<Writer>> OpenWriter(std::string_view url);

}  // namespace feedbench
