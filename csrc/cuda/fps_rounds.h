// The picks of farthest point sampling that can be made out of order, and so by the whole GPU at once.
//
// A point's gap is its squared distance to the nearest sample, or -1 once it cannot be picked.
#pragma once

#include "cuda/tree.h"

namespace pointops::cuda {

// Sampling takes points in the order of these keys: larger gaps first.
template <class T>
POINTOPS_DEVICE Key<T> gap_key(T gap, int index) {
  return gap < 0 ? Key<T>::none() : Key<T>{-to_rank(gap), index};
}

// A group is a box of the tree's level 1: 32 leaves of 32 points.
constexpr int kGroupShift = 2 * kWarpShift;

// What rounds leave. The samples are the start, then `picks` merged by key with the picks that one after
// another would make from the gaps. That holds after any number of rounds.
template <class T>
struct HeadStart {
  const Key<T>* picks;      // laid out as the rows of the clouds: each cloud's in order, then Key::none()
  const Key<T>* leaf_keys;  // each leaf's first key. 32 for each group, and groups are numbered as Tiles
};

// Makes up to `rounds` rounds of picks. It sets `gaps`, which are laid out as the tree's entries.
template <class T>
HeadStart<T> pick_in_rounds(const Context& context, const FpsArgs& args, const Tree<T>& tree, T* gaps,
                            int rounds);

}  // namespace pointops::cuda
