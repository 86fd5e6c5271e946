#pragma once

#include "format/model/source.hpp"

// Reads and writes any options table, using its description in schema/option_tables.hpp.
namespace opfit::format {

// `stored` is the verified member of a union. The result has no table if the union is empty.
Options read_options(Source& source, schema::OptionUnion holder, uint8_t tag, const void* stored);

// Throws if the options refer to a subgraph that the model lacks.
void require_subgraphs(const Options& options, size_t subgraph_count);

flatbuffers::Offset<void> write_options(flatbuffers::FlatBufferBuilder& builder, const Options& options);

}  // namespace opfit::format
