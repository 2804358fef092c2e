#pragma once

#include <cstdint>
#include <span>

#include <grpcpp/support/byte_buffer.h>

#include "common/buffer_pool.h"
#include "protos/loader.pb.h"

namespace feedbench::loader_server {

// The encoding of `reply` with `chunk` as its last field. The chunk is not copied: gRPC holds
// `owner` until it has sent those bytes, which may be after the write has completed.
grpc::ByteBuffer EncodeUncopied(const LoadReply& reply, std::span<uint8_t> chunk,
                                const Buffer& owner);

// As gRPC encodes any message.
grpc::ByteBuffer Encode(const LoadReply& reply);

}  // namespace feedbench::loader_server
