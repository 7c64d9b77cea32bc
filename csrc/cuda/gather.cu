// Copies rows by index, in the widest words that their size and addresses allow.
#include <cstring>

#include "cuda/ops.h"
#include "cuda/rows.h"
#include "cuda/slots.h"
#include "cuda/validate.h"

namespace pointops::cuda {
namespace {

struct alignas(16) WidestWord {
  uint32_t parts[4];
};

template <class Word>
struct GatherRows {
  static constexpr int kFillWords = sizeof(WidestWord) / sizeof(Word);
  Slots slots;
  const Word* values;
  Word* out;
  int64_t width;
  Word fill[kFillWords];  // the fill element, repeated: it may be narrower or wider than a word

  POINTOPS_DEVICE int64_t prepare(int64_t slot) const { return Slot(slots, slot).row; }
  POINTOPS_DEVICE void apply(int64_t row, int64_t slot, int64_t column) const {
    Word& word = out[slot * width + column];
    if (row < 0) {
      word = fill[column & (kFillWords - 1)];
    } else {
      word = values[row * width + column];
    }
  }
};

template <class Word, class... Narrower>
void gather_words(const Context& context, const GatherArgs& args) {
  if constexpr (sizeof...(Narrower) > 0) {
    const auto bits = reinterpret_cast<uintptr_t>(args.values) | reinterpret_cast<uintptr_t>(args.out);
    if ((bits | args.row_bytes) % sizeof(Word)) return gather_words<Narrower...>(context, args);
  }
  const int64_t width = args.row_bytes / sizeof(Word);
  GatherRows<Word> op{
      args.slots, static_cast<const Word*>(args.values), static_cast<Word*>(args.out), width, {}};
  for (size_t at = 0; args.fill && at + args.element_bytes <= sizeof(op.fill); at += args.element_bytes) {
    std::memcpy(reinterpret_cast<char*>(op.fill) + at, args.fill, args.element_bytes);
  }
  for_each_element(context, args.slots.size(), width, op);
}

}  // namespace

void gather(const Context& context, const GatherArgs& args) {
  validate(context, args.slots.pairing);
  gather_words<WidestWord, uint32_t, uint16_t, uint8_t>(context, args);
}

}  // namespace pointops::cuda
