# Clang with libFuzzer and the sanitizers. scripts/fuzz installs it into .env/fuzz; the libraries come from .env/build.
channels:
  - conda-forge
dependencies:
  - clangxx=22.1.0
  - compiler-rt=22.1.0
  - llvm-tools=22.1.0  # llvm-symbolizer names the frames of a report
  - libgcc-devel_linux-64=14.4.0  # Clang looks for the C++ headers beside the newest of these
  - libstdcxx-devel_linux-64=14.4.0
  - sysroot_linux-64=2.28
