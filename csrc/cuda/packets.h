// Nearest neighbours of many queries that have a tree of their own.
#pragma once

#include "cuda/tree.h"

namespace pointops::cuda {

constexpr int kMostInPacket = 32;  // neighbours

// For a search by distance and without frames.
void search_packets(const Context&, const SearchArgs&, const Tree<float>& queries, const Tree<float>& points);

}  // namespace pointops::cuda
