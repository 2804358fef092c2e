#include "loader_server/grpc_encoding.h"

#include <array>
#include <string>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/impl/codegen/proto_utils.h>

namespace feedbench::loader_server {

grpc::ByteBuffer EncodeUncopied(const LoadReply& reply, std::span<uint8_t> chunk,
                                const Buffer& owner) {
  using Wire = google::protobuf::internal::WireFormatLite;
  std::string head;
  {
    google::protobuf::io::StringOutputStream sink(&head);
    google::protobuf::io::CodedOutputStream out(&sink);
    reply.SerializeToCodedStream(&out);
    out.WriteTag(Wire::MakeTag(LoadReply::kChunkFieldNumber, Wire::WIRETYPE_LENGTH_DELIMITED));
    out.WriteVarint64(chunk.size());
  }
  const std::array slices = {
      grpc::Slice(head),
      grpc::Slice(
          chunk.data(), chunk.size(), [](void* held) { delete static_cast<Buffer*>(held); },
          new Buffer(owner))};
  return {slices.data(), slices.size()};
}

grpc::ByteBuffer Encode(const LoadReply& reply) {
  grpc::ByteBuffer message;
  bool owned = false;
  grpc::SerializationTraits<LoadReply>::Serialize(reply, &message, &owned);
  return message;
}

}  // namespace feedbench::loader_server
