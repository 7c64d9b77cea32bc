// The spatial index that every search and FPS share: a k-d tree with tight boxes and no pointers.
//
// A node is split along its longest side so that the left child is exactly full. So node i of a level covers
// positions [i, i + 1) * (leaf_size << level), its children are 2i and 2i + 1, and the depth is logarithmic
// whatever the data. Splits are stable, so within a leaf indices ascend.
#pragma once

#include "cpu/runtime.h"
#include "cpu/simd.h"

namespace pointops::cpu::POINTOPS_ISA {

constexpr int kBlock = 16;  // the smallest leaf, and a multiple of every vector's length

constexpr int64_t round_up(int64_t size, int64_t unit) { return (size + unit - 1) / unit * unit; }

template <class T>
class Tree {
 public:
  // `leaf_size` is a multiple of kBlock. Non-finite points are left out.
  // The tree lies in `memory`, which holds words() values, or without that in memory of its own.
  Tree(const T* rows, int64_t count, int64_t dim, int64_t leaf_size, int threads, T* memory = nullptr);
  // The tree that was built in `memory` with these sizes.
  Tree(T* memory, int64_t count, int64_t dim, int64_t leaf_size);
  static int64_t words(int64_t count, int64_t dim, int64_t leaf_size);

  int64_t size() const { return size_; }
  bool outgrows_cache() const { return size_ > cost::kMostCachedTree; }
  int top_level() const { return top_level_; }
  int64_t nodes(int level) const { return (size_ + (leaf_size_ << level) - 1) / (leaf_size_ << level); }

  // The points in tree order, axis by axis, padded with NaN to whole blocks; and where each came from.
  const T* column(int64_t axis) const { return columns_ + axis * stride_; }
  int64_t stride() const { return stride_; }
  const Int<T>* index() const { return index_; }

  // A node's low corner, then its high one. A right child without points has a box of NaN.
  const T* box(int level, int64_t node) const { return boxes_ + (first_[level] + node) * 2 * dim_; }
  // The lowest index in a node, which lets a search skip a node that could only tie.
  Int<T> lowest(int level, int64_t node) const { return lowest_[first_[level] + node]; }
  // The axis along which a node above the leaves was split. It is in range whatever the memory holds.
  int64_t axis(int level, int64_t node) const {
    return std::min<uint64_t>(axes_[first_[level] + node], dim_ - 1);
  }

 private:
  struct Scratch;
  void lay_out(T* memory, int64_t count);
  void number_nodes();
  template <class Dim>
  void copy_finite(const T* rows, int64_t count, Dim dim);
  template <class Dim>
  void build(int level, int64_t begin, int64_t end, int last_level, Dim dim, Scratch& scratch);
  template <class Dim>
  void measure(int level, int64_t node, Dim dim);
  template <class Dim>
  void split(int level, int64_t node, Dim dim, Scratch& scratch);
  template <int Level>
  int64_t split_small(int64_t begin, int64_t end);

  int64_t size_, dim_, leaf_size_, stride_;
  int top_level_;
  int64_t first_[32];
  Buffer<T> own_memory_;
  T *columns_, *boxes_;
  Int<T>*stored_size_, *index_, *lowest_, *axes_;
};

}  // namespace pointops::cpu::POINTOPS_ISA
