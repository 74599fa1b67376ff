# shellcheck shell=bash
# The variants of ./dev matrix that change the kernel under the programs of ./dev test: linux-6.1, gvisor and seccomp.

runtime_parts=(base heap gc sched)

# unpack_package NAME[=VERSION]: sets `unpacked` to a directory with the files of a Debian package, which is not installed.
unpack_package() {
  unpacked=$cache_home/debian/${1%=*}
  [[ ! -d $unpacked ]] || return 0
  say "Unpacking $1"
  rm -rf "$unpacked.part"
  mkdir -p "$unpacked.part"
  (cd "$unpacked.part" && apt-get -qq -o APT::Sandbox::User=root download "$1" && dpkg-deb -x ./*.deb . && rm ./*.deb)
  mv "$unpacked.part" "$unpacked"
}

# make_initramfs KERNEL_FILES FILE: just enough to mount this machine's files, and run tests/kernels/guest.sh from them.
make_initramfs() {
  local root=$2.d module
  unpack_package busybox-static
  rm -rf "$root"
  mkdir -p "$root/modules"
  cp "$unpacked/bin/busybox" tests/kernels/init "$root"
  for module in virtio{,_ring,_pci,_pci_modern_dev,_pci_legacy_dev} 9p{,net,net_virtio} netfs fscache overlay; do
    find "$1/lib/modules" -name "$module.ko" -exec cp {} "$root/modules" \;
  done
  printf '%s\n' "$PWD" >"$root/source"
  (cd "$root" && find . | ./busybox cpio -o -H newc 2>/dev/null) >"$2"
}

# The guest has no network, and cannot write to this machine's files. GUEST_TESTS='PROGRAM FILTER...' chooses other tests.
test_linux_6_1() {
  local package directory=build-matrix/linux-6.1 kernel
  configure_everything qemu-system-x86
  cmake --build build -j "$jobs" --target kernel_test limit_test sched_process_test analysis_test snapshot_test
  package=$(apt-cache depends linux-image-amd64 | sed -n 's/^ *Depends: \(linux-image-6\.1\..*\)/\1/p')
  [[ -n $package ]] || die "apt offers no Linux 6.1, which is Debian 12's. Has 'apt-get update' been run?"
  unpack_package "$package"
  kernel=$unpacked
  mkdir -p "$directory"
  make_initramfs "$kernel" "$directory/initramfs"
  rm -f "$directory/status"
  # Four CPUs, so that a quota has some to take away. The first serial port is the console, and the second gets the status.
  timeout --foreground 3600 qemu-system-x86_64 -accel tcg,thread=multi -cpu Nehalem -smp 4 -m 3G -nodefaults -nic none \
    -display none -no-reboot -serial stdio -serial "file:$directory/status" \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    -kernel "$kernel"/boot/vmlinuz-* -initrd "$directory/initramfs" \
    -append "console=ttyS0 loglevel=1 panic=-1 mitigations=off tern.guest -- ${GUEST_TESTS:-}" </dev/null
  [[ $(<"$directory/status") == passed* ]]
}

# run_confined NAME 'PART...' AT_ONCE LAUNCHER...: runs the tests of those parts under the launcher, except those for
# which tests/kernels/NAME.skips gives a reason.
run_confined() {
  local parts part name reason listed
  read -ra parts <<<"$2"
  for part in "${parts[@]}"; do cmake --build build -j "$jobs" --target heap/all "tests/$part/all"; done
  # ctest writes its logs where it runs, and the launcher's user may not write to the build.
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  for part in "${parts[@]}"; do printf 'subdirs("%s")\n' "$PWD/build/tests/$part"; done >"$scratch/CTestTestfile.cmake"
  listed=$(ctest --test-dir "$scratch" --show-only | sed -n 's/^ *Test *#\([0-9]*\): /\1 /p')
  chmod -R a+rwX "$scratch"
  while read -r name reason; do
    grep -qE "^[0-9]+ ($name)" <<<"$listed" || die "tests/kernels/$1.skips names no test with $name"
    say "Skipping $name: $reason"
    listed=$(grep -vE "^[0-9]+ ($name)" <<<"$listed")
  done < <(grep -v '^#' "tests/kernels/$1.skips")
  # By number, because ctest's patterns hold only nine groups.
  # Through a pipe, because gVisor writes to a file from its start, over what is there.
  "${@:4}" ctest --test-dir "$scratch" -j "$3" --output-on-failure --no-tests=error \
    -I "0,0,0,$(cut -d' ' -f1 <<<"$listed" | paste -sd,)" </dev/null 2>&1 | cat
}

test_gvisor() {
  local why
  configure_everything runsc
  # The sandbox sees this machine's files, and what it writes stays in its memory.
  local runsc=(runsc --rootless --ignore-cgroups --network=none "--root=$PWD/build-matrix/gvisor" "do")
  if ! why=$("${runsc[@]}" true 2>&1 </dev/null); then
    say "SKIPPED: gVisor does not start on this machine: $why"
    return
  fi
  cmake --build build -j "$jobs" --target kernel_test
  "${runsc[@]}" build/bin/kernel_test --gtest_filter='Gvisor.*' </dev/null 2>&1 | cat
  # Its tests mostly wait, for membarrier.
  run_confined gvisor "${runtime_parts[*]}" $((2 * jobs)) "${runsc[@]}"
}

test_seccomp() {
  local as_user=() profile
  configure_everything python3-seccomp
  unpack_package golang-github-docker-docker-dev=20.10.\*
  profile=build-matrix/seccomp/default.json
  install -D -m 644 "$unpacked/usr/share/gocode/src/github.com/docker/docker/profiles/seccomp/default.json" "$profile"
  if ((EUID == 0)); then
    as_user=(setpriv --reuid=nobody --regid=nogroup --clear-groups --inh-caps=-all --bounding-set=-all
      --reset-env env SHELL=/bin/sh)
    "${as_user[@]}" test -r "$PWD/$profile" || die "the tests run as the user nobody, who may not read $PWD"
  fi
  # Debian's own Python is the one that has Debian's libseccomp.
  run_confined seccomp "${runtime_parts[*]} agent" "$jobs" "${as_user[@]}" /usr/bin/python3 -B tests/kernels/confine.py "$profile"
}
