#include "tern/heap/free_report.h"

TERN_DEFINE_THREAD_LOCAL(tern::heap::FreeReport, tern_free_report)
