#include "tracing/unwind_table.h"

#include <optional>
#include <span>

#include "tern/base/fault_safe.h"
#include "tern/base/internal/bits.h"

namespace tern::base {
namespace {

// DWARF's numbers for x86-64.
enum Register : uint8_t { kRbx = 3, kRbp = 6, kRsp = 7, kReturnAddress = 16 };
constexpr int64_t kWord = sizeof(uintptr_t);

// Tables that have gone read as zeros.
class Cursor {
 public:
  Cursor(uintptr_t at, bool stays_mapped) : at(at), stays_mapped_(stays_mapped) {}

  uint8_t byte() {
    if (stays_mapped_) return *reinterpret_cast<const uint8_t*>(at++);
    if (const uintptr_t start = align_down(at, sizeof copy_); start != copied_) {
      const std::span range(reinterpret_cast<const std::byte*>(copied_ = start), sizeof copy_);
      read_fault_safely({&range, 1}, copy_);
    }
    return static_cast<uint8_t>(copy_[at++ - copied_]);
  }

  template <typename Integer>
  Integer fixed() {
    uint64_t value = 0;
    for (size_t i = 0; i < sizeof(Integer); ++i) value |= uint64_t{byte()} << 8 * i;
    return static_cast<Integer>(value);
  }

  int64_t unsigned_leb() { return leb(false); }
  int64_t signed_leb() { return leb(true); }

  // Steps over a pointer in one of the DW_EH_PE encodings, and returns its bits.
  int64_t encoded(uint8_t encoding) {
    switch (encoding & 7) {
      case 1:
        return leb((encoding & 8) != 0);
      case 2:
        return fixed<int16_t>();
      case 3:
        return fixed<int32_t>();
      default:
        return fixed<int64_t>();
    }
  }

  uintptr_t at;

 private:
  int64_t leb(bool is_signed) {
    uint64_t value = 0;
    for (int shift = 0; shift < 63;) {
      const uint8_t part = byte();
      value |= uint64_t{part & 0x7fU} << shift;
      shift += 7;
      if ((part & 0x80) != 0) continue;
      if (is_signed && (part & 0x40) != 0) value |= ~uint64_t{0} << shift;
      break;
    }
    return static_cast<int64_t>(value);
  }

  bool stays_mapped_;
  uintptr_t copied_ = 1;
  std::byte copy_[256];
};

// A function, and its entry in the tables.
struct Function {
  uintptr_t start;
  uintptr_t entry;
};

// The last that starts at or before `pc`.
std::optional<Function> find_function(Cursor& in, uintptr_t pc) {
  constexpr uint8_t kOffsetsFromIndex = 0x3b;  // The one form of table that linkers write.
  const uintptr_t index = in.at;
  const uint8_t version = in.byte();
  const uint8_t tables_encoding = in.byte();
  const uint8_t count_encoding = in.byte();
  if (version != 1 || in.byte() != kOffsetsFromIndex) return std::nullopt;
  in.encoded(tables_encoding);
  const int64_t count = in.encoded(count_encoding);

  const uintptr_t table = in.at;
  std::optional<Function> found;
  for (int64_t low = 0, high = count; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    in.at = table + middle * 2 * sizeof(int32_t);
    const Function function{index + in.fixed<int32_t>(), index + in.fixed<int32_t>()};
    if (function.start > pc) {
      high = middle;
    } else {
      low = middle + 1;
      found = function;
    }
  }
  return found;
}

// What the entries of many functions share.
struct Common {
  int64_t code_factor = 0;
  int64_t data_factor = 0;
  uint8_t address_encoding = 0;
  bool has_extra_data = false;
  bool is_signal_frame = false;
  uintptr_t end = 0;
};

// Leaves the cursor at its instructions.
std::optional<Common> read_common(Cursor& in) {
  Common common;
  const auto length = in.fixed<uint32_t>();
  common.end = in.at + length;
  if (length == 0 || in.fixed<uint32_t>() != 0) return std::nullopt;
  in.byte();  // The version. Each reads alike while the return address has a number below 128.
  char letters[8] = {};
  for (size_t i = 0; (letters[i] = static_cast<char>(in.byte())) != 0;) {
    if (++i == sizeof letters) return std::nullopt;
  }
  common.code_factor = in.unsigned_leb();
  common.data_factor = in.signed_leb();
  if (in.byte() != kReturnAddress) return std::nullopt;
  common.has_extra_data = letters[0] == 'z';
  if (!common.has_extra_data) return letters[0] == 0 ? std::optional(common) : std::nullopt;

  const int64_t extra = in.unsigned_leb();
  const uintptr_t instructions = in.at + extra;
  for (const char letter : letters) {
    if (letter == 'R') common.address_encoding = in.byte();
    if (letter == 'L') in.byte();
    if (letter == 'P') in.encoded(in.byte());
    if (letter == 'S') common.is_signal_frame = true;
  }
  in.at = instructions;
  return common;
}

// Runs a function's instructions up to one address.
class Interpreter {
 public:
  Interpreter(Cursor& in, const Common& common, uintptr_t start, uintptr_t pc)
      : in_(in), common_(common), location_(start), pc_(pc) {}

  // False if an instruction is unknown.
  bool run(uintptr_t end) {
    while (in_.at < end && location_ <= pc_) {
      if (!step(in_.byte())) return false;
    }
    return true;
  }
  void keep_as_initial() { initial_ = row_; }

  FrameRule rule() const {
    if (row_.return_address == kUndefined) return {.kind = FrameRule::kOutermost};
    const bool has_base = row_.base == kRsp || row_.base == kRbp || row_.base == kRbx;
    if (!has_base || row_.return_address != 1 || row_.fp == kElsewhere || row_.bx == kElsewhere) return {};
    return {.kind = FrameRule::kCall,
            .base = row_.base == kRsp   ? FrameRule::kSp
                    : row_.base == kRbp ? FrameRule::kFp
                                        : FrameRule::kBx,
            .is_indirect = row_.is_indirect,
            .addend = row_.addend,
            .fp = row_.fp == kUndefined ? uint16_t{0} : row_.fp,
            .bx = row_.bx == kUndefined ? uint16_t{0} : row_.bx,
            .offset = row_.offset};
  }

 private:
  // Beside the values of FrameRule::Saved.
  static constexpr uint16_t kUndefined = FrameRule::kAtFp + 1, kElsewhere = FrameRule::kAtFp + 2;
  static constexpr uint8_t kNoBase = UINT8_MAX;
  // Of DWARF's expressions.
  static constexpr uint8_t kDeref = 0x06, kPlusConstant = 0x23, kFromRegister = 0x70;

  struct Row {
    int32_t offset = 0;
    uint8_t base = kNoBase;
    bool is_indirect = false;
    uint8_t addend = 0;
    uint16_t fp = FrameRule::kUnchanged;
    uint16_t bx = FrameRule::kUnchanged;
    uint16_t return_address = kElsewhere;

    // Null for a register that no walk needs.
    uint16_t* place_of(int64_t number) {
      return number == kRbp ? &fp : number == kRbx ? &bx : number == kReturnAddress ? &return_address : nullptr;
    }
  };

  bool step(uint8_t instruction) {
    const uint8_t operand = instruction & 0x3f;
    switch (instruction >> 6) {
      case 1:
        return advance(operand);
      case 2:
        return save_at(operand, in_.unsigned_leb());
      case 3:
        return restore(operand);
      default:
        break;
    }
    switch (instruction) {
      case 0x00:  // nop
        return true;
      case 0x02:  // advance_loc1
        return advance(in_.byte());
      case 0x03:  // advance_loc2
        return advance(in_.fixed<uint16_t>());
      case 0x04:  // advance_loc4
        return advance(in_.fixed<uint32_t>());
      case 0x0a:  // remember_state
        if (depth_ == std::size(remembered_)) return false;
        remembered_[depth_++] = row_;
        return true;
      case 0x0b:  // restore_state
        if (depth_ == 0) return false;
        row_ = remembered_[--depth_];
        return true;
      case 0x0e:  // def_cfa_offset
        row_.offset = static_cast<int32_t>(in_.unsigned_leb());
        return true;
      case 0x0f:  // def_cfa_expression
        return define_frame_by_expression();
      case 0x13:  // def_cfa_offset_sf
        row_.offset = static_cast<int32_t>(in_.signed_leb() * common_.data_factor);
        return true;
      case 0x2e:  // GNU_args_size
        in_.unsigned_leb();
        return true;
      default:
        return step_with_register(instruction, in_.unsigned_leb());
    }
  }

  bool step_with_register(uint8_t instruction, int64_t number) {
    switch (instruction) {
      case 0x05:  // offset_extended
        return save_at(number, in_.unsigned_leb());
      case 0x06:  // restore_extended
        return restore(number);
      case 0x07:  // undefined
        return set(number, kUndefined);
      case 0x08:  // same_value
        return set(number, FrameRule::kUnchanged);
      case 0x09:  // register
        in_.unsigned_leb();
        return set(number, kElsewhere);
      case 0x0c:  // def_cfa
        return define_frame(number, in_.unsigned_leb());
      case 0x0d:  // def_cfa_register
        return define_frame(number, row_.offset);
      case 0x10:  // expression
        return save_by_expression(number);
      case 0x11:  // offset_extended_sf
        return save_at(number, in_.signed_leb());
      case 0x12:  // def_cfa_sf
        return define_frame(number, in_.signed_leb() * common_.data_factor);
      default:
        return false;
    }
  }

  bool advance(int64_t delta) {
    location_ += delta * common_.code_factor;
    return true;
  }

  bool set(int64_t number, uint16_t place) {
    if (uint16_t* const tracked = row_.place_of(number)) *tracked = place;
    return true;
  }
  bool restore(int64_t number) {
    return initial_.place_of(number) == nullptr || set(number, *initial_.place_of(number));
  }
  bool save_at(int64_t number, int64_t factored) {
    const int64_t below = -factored * common_.data_factor;
    const bool fits = below > 0 && below % kWord == 0 && below / kWord < int64_t{FrameRule::kAtFp};
    return set(number, fits ? static_cast<uint16_t>(below / kWord) : kElsewhere);
  }

  bool define_frame(int64_t number, int64_t offset) {
    row_.base = number >= 0 && number <= kReturnAddress ? static_cast<uint8_t>(number) : kNoBase;
    row_.offset = static_cast<int32_t>(offset);
    row_.is_indirect = false;
    row_.addend = 0;
    return true;
  }

  // A function that realigns its stack saves the frame pointer where that then points. It never calls with a frame
  // that is found by rbx, so the walk can do without that.
  bool save_by_expression(int64_t number) {
    const int64_t length = in_.unsigned_leb();
    const uintptr_t end = in_.at + length;
    const bool at_fp = in_.byte() == kFromRegister + kRbp && in_.signed_leb() == 0 && in_.at == end;
    in_.at = end;
    return set(number, at_fp ? uint16_t{FrameRule::kAtFp} : number == kRbx ? kUndefined : kElsewhere);
  }

  // The two that occur: a saved stack pointer, and a stub of the PLT, which pushes a word at its eleventh byte.
  bool define_frame_by_expression() {
    constexpr uintptr_t kStubSize = 16, kStubHasPushed = 11;
    const int64_t length = in_.unsigned_leb();
    const uintptr_t end = in_.at + length;
    const int number = in_.byte() - kFromRegister;
    define_frame(number, in_.signed_leb());
    const uint8_t operation = in_.byte();
    if (operation == kFromRegister + kReturnAddress) {
      if (pc_ % kStubSize >= kStubHasPushed) row_.offset += kWord;
    } else {
      const int64_t addend = in_.at == end ? 0 : in_.byte() == kPlusConstant ? in_.unsigned_leb() : -1;
      if (operation != kDeref || in_.at != end || addend < 0 || addend > INT8_MAX) row_.base = kNoBase;
      row_.is_indirect = true;
      row_.addend = static_cast<uint8_t>(addend);
    }
    in_.at = end;
    return true;
  }

  Cursor& in_;
  const Common& common_;
  uintptr_t location_;
  uintptr_t pc_;
  Row row_;
  Row initial_;
  Row remembered_[4];  // Compilers use one.
  size_t depth_ = 0;
};

}  // namespace

FrameRule read_frame_rule(const std::byte* index, uintptr_t pc, bool stays_mapped) {
  Cursor in(reinterpret_cast<uintptr_t>(index), stays_mapped);
  const std::optional<Function> function = find_function(in, pc);
  if (!function) return {};

  in.at = function->entry;
  const auto length = in.fixed<uint32_t>();
  const uintptr_t end = in.at + length;
  const uintptr_t link = in.at;
  in.at = link - in.fixed<uint32_t>();
  const std::optional<Common> common = read_common(in);
  if (!common) return {};
  Interpreter interpreter(in, *common, function->start, pc);
  if (!interpreter.run(common->end)) return {};
  interpreter.keep_as_initial();

  in.at = link + sizeof(uint32_t);
  in.encoded(common->address_encoding);
  if (pc - function->start >= static_cast<uint64_t>(in.encoded(common->address_encoding))) return {};
  if (common->is_signal_frame) return {.kind = FrameRule::kSignal};
  if (common->has_extra_data) {
    const int64_t extra = in.unsigned_leb();
    in.at += extra;
  }
  return interpreter.run(end) ? interpreter.rule() : FrameRule{};
}

}  // namespace tern::base
