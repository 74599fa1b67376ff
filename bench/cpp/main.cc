#include "policy.h"
#include "workload.h"

int main(int argc, char** argv) { return bench::dispatch(argc, argv, bench::host); }
