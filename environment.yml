# What building and running vkserve needs. scripts/build installs it into .env/build.
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=14.4.0
  - sysroot_linux-64=2.28
  - cmake=4.4.4
  - ninja=1.13.2
  - pkg-config=0.29.2
  - shaderc=2026.3
  - spirv-tools=2026.4
  - libvulkan-headers=1.4.341.0
  - libvulkan-loader=1.4.341.0
  - cpp-httplib=0.43.2
  - nlohmann_json=3.12.0
  - spdlog=1.17.0
  - fmt=12.1.0
  - cli11=2.7.2
  - libhwy=1.4.0
  - pcre2=10.47
  - libutf8proc=2.11.3
  - xxhash=0.8.3
  - libcurl=8.23.0
  - openssl=3.6.5
  - yaml=0.2.5
  - zstd=1.5.7
  - gtest=1.17.0
  - rapidcheck=2023.4.13
