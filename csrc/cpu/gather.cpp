#include "cpu/kernels.h"
#include "cpu/slots.h"

namespace pointops::cpu::POINTOPS_ISA {
namespace {

constexpr int kBurst = 16;

// Copies kBurst three-float rows, the commonest kind, with one 16-byte move each and one check for all. Each
// move spills into the next row, so there must be one. Returns false, having done nothing, if an index is
// missing, wrong or the source's last.
POINTOPS_INLINE bool copy_points(char* out, const char* values, const int64_t* idx, int64_t rows) {
  Vec<int64_t> signs{};
  for (int i = 0; i < kBurst; i += kLanes<int64_t>) signs |= load(idx + i) | (load(idx + i) > rows - 2);
  if (lanes_where(signs < 0)) return false;
  unrolled<kBurst>([&](int i) POINTOPS_LAMBDA { std::memcpy(out + 12 * i, values + 12 * idx[i], 16); });
  return true;
}

void fill_row(char* out, const GatherArgs& args) {
  if (!args.fill) return void(std::fill_n(out, args.row_bytes, 0));
  for (int64_t at = 0; at < args.row_bytes; at += args.element_bytes)
    copy_row(out + at, args.fill, args.element_bytes);
}

template <class Size>
void copy_rows(const Context& context, const GatherArgs& args, Size bytes) {
  const int64_t rows = args.slots.rows, per_cloud = args.slots.queries * args.slots.k;
  expect_writes(args.out, args.slots.size() * bytes);
  parallel_for(context.threads, args.slots.size(), cost::kGatherSlot(bytes),
               [&, bytes, rows](int64_t begin, int64_t end) {
                 const int64_t* const idx = args.slots.idx;
                 char* const out = static_cast<char*>(args.out);
                 for (int64_t b = begin / per_cloud, slot = begin; slot < end; ++b) {
                   const char* const values = static_cast<const char*>(args.values) + b * rows * bytes;
                   for (const int64_t stop = std::min(end, (b + 1) * per_cloud); slot < stop;) {
                     if (std::is_same_v<Size, Fixed<12>> && slot + kBurst < stop &&
                         copy_points(out + slot * 12, values, idx + slot, rows)) {
                       slot += kBurst;
                       continue;
                     }
                     for (const int64_t last = std::min(slot + kBurst, stop); slot < last; ++slot) {
                       if (present(idx[slot], rows)) {
                         copy_row(out + slot * bytes, values + idx[slot] * bytes, bytes);
                       } else {
                         fill_row(out + slot * bytes, args);
                       }
                     }
                   }
                 }
               });
}

}  // namespace

void gather(const Context& context, const GatherArgs& args) {
  if (args.row_bytes == 12) return copy_rows(context, args, Fixed<12>());
  if (args.row_bytes == 4) return copy_rows(context, args, Fixed<4>());
  copy_rows(context, args, args.row_bytes);
}

}  // namespace pointops::cpu::POINTOPS_ISA
