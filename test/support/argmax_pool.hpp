#pragma once

#include <flatbuffers/flexbuffers.h>

#include "format/custom/argmax_pool.hpp"

namespace opfit::test {

// MaxPoolWithArgmax as TensorFlow's converter writes it, with a FlexBuffer map.
inline std::shared_ptr<const CustomOperator> encode_argmax_pool(const Options& options, DType values, DType indices) {
  flexbuffers::Builder map;
  const auto add_spatial = [&](const char* name, opt::Field<int64_t> height, opt::Field<int64_t> width) {
    map.TypedVector(name, [&] {
      for (const int64_t size : {int64_t{1}, options[height], options[width], int64_t{1}}) map.Int(size);
    });
  };
  map.Map([&] {
    map.Int("T", static_cast<int64_t>(values));
    map.Int("Targmax", static_cast<int64_t>(indices));
    map.Bool("include_batch_in_index", options[opt::include_batch_in_index]);
    add_spatial("ksize", opt::filter_height, opt::filter_width);
    map.String("padding", fb::EnumNamePadding(options[opt::padding]));
    add_spatial("strides", opt::stride_h, opt::stride_w);
  });
  map.Finish();
  const std::string name(argmax_pool_kind);
  return std::make_shared<const CustomOperator>(
      CustomOperator{.name = name, .options = Bytes::of(map.GetBuffer()), .kind = name});
}

}  // namespace opfit::test
