# The linters. scripts/lint installs them into .env/lint.
channels:
  - conda-forge
dependencies:
  - clang-22=22.1.0  # holds the compiler headers that clang-tidy needs
  - clang-format=22.1.0
  - clang-tools=22.1.0
  - python=3.12.15
  - mypy=1.20.0
  - ruff=0.16.9
  - shellcheck=0.11.0
  - biome=2.4.10
  - typescript=5.9.3
