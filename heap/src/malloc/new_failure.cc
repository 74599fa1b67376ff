#include "malloc/new_failure.h"

#include "malloc/allocator.h"

namespace tern::heap {

void* retry_new(size_t size, std::align_val_t alignment) {
  while (const std::new_handler handler = std::get_new_handler()) {
    handler();
    if (void* block = allocate_block(size, static_cast<size_t>(alignment))) return block;
  }
  throw std::bad_alloc();
}

void* new_or_null(NewForm form, size_t size, std::align_val_t alignment) noexcept {
  try {
    if (form == NewForm::single) return operator new(size);
    if (form == NewForm::array) return operator new[](size);
    return form == NewForm::aligned ? operator new(size, alignment) : operator new[](size, alignment);
  } catch (...) {
    return nullptr;
  }
}

}  // namespace tern::heap
