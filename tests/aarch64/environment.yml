# The cross compiler and the emulator. scripts/check-aarch64 installs them into .env/aarch64.
channels:
  - conda-forge
dependencies:
  - gxx_impl_linux-aarch64=14.3.0  # Debian 13, whose libraries it links, has GCC 14 too
  - sysroot_linux-aarch64=2.28  # not used, but the newest would need a recent glibc on the host
  - qemu-execve-aarch64=10.2.2  # qemu-user that also emulates the programs which its guest starts
