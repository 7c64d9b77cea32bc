// Takes each query's own row out of its neighbours.
#include "cpu/kernels.h"
#include "cpu/runtime.h"

namespace pointops::cpu::POINTOPS_ISA {

void drop_self(const Context& context, const DropSelfArgs& args) {
  const int64_t real_bytes = context.wide ? sizeof(double) : sizeof(float);
  expect_writes(args.idx, args.lists * args.k * sizeof(int64_t));
  expect_writes(args.dist2, args.lists * args.k * real_bytes);
  const double cycles = (args.k + 1) * cost::kGatherSlot(sizeof(int64_t) + real_bytes);
  parallel_for(context.threads, args.lists, cycles, [&](int64_t begin, int64_t end) {
    const DropSelfArgs lists = args;  // a copy, which no write to idx can change
    for (int64_t i = begin; i < end; ++i) context.wide ? lists.shorten<double>(i) : lists.shorten<float>(i);
  });
}

}  // namespace pointops::cpu::POINTOPS_ISA
