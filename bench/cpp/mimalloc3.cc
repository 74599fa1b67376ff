// conda-forge's mimalloc exports neither malloc nor operator new, so the program has to call it by name.
#include <mimalloc-new-delete.h>
