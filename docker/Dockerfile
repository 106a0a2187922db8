# One image for NVIDIA, AMD, Intel and the CPU. From the root of the repository:
#
#   docker build -f docker/Dockerfile -t vkserve .
#   docker build -f docker/Dockerfile -t vkserve:validation --target validation .

ARG BASE=debian:13-slim

FROM $BASE AS build
RUN apt-get update && apt-get install --yes --no-install-recommends \
        cmake dpkg-dev file g++ git glslc ninja-build pkgconf \
        libcli11-dev libcpp-httplib-dev libcurl4-openssl-dev libfmt-dev libhwy-dev libjpeg-dev libpcre2-dev \
        libpng-dev libspdlog-dev libssl-dev libutf8proc-dev libvulkan-dev libxxhash-dev libyaml-dev libzstd-dev \
        nlohmann-json3-dev
COPY . /source
WORKDIR /source
# Each compiler takes up to 1.5 GiB. Empty: as many as there are cores.
ARG JOBS=
RUN cmake --preset native && cmake --build --preset native --parallel $JOBS \
    && cpack --config build/native/CPackConfig.cmake -G DEB \
    && mkdir /packages && mv build/native/packages/*.deb /packages && rm -r build

# With --output DIR, gives the .deb for Debian 13.
FROM scratch AS package
COPY --from=build /packages /

FROM $BASE AS runtime
# Mesa drives AMD and Intel. NVIDIA's driver is mounted from the host, and loads glvnd, EGL and Xext even with no
# display. The health check needs curl and ss.
RUN apt-get update && apt-get install --yes --no-install-recommends \
        libvulkan1 mesa-vulkan-drivers libegl1 libglvnd0 libxext6 ca-certificates curl iproute2 \
    && rm -rf /var/lib/apt/lists/*
# Mesa's software driver would take the name Vulkan0 from a card that is missing. VK_DRIVER_FILES can still choose it.
RUN mv /usr/share/vulkan/icd.d/lvp_icd*.json /usr/share/vulkan/lavapipe.json
COPY --from=build /packages /packages
RUN apt-get update && apt-get install --yes --no-install-recommends /packages/*.deb \
    && rm -rf /packages /var/lib/apt/lists/* \
    && groupadd --gid 10001 vkserve && useradd --uid 10001 --gid 10001 --home-dir /cache --no-log-init vkserve \
    && install -d -m 1777 /models /cache
COPY docker/healthcheck /usr/local/bin/vkserve-healthcheck

# Without `graphics`, NVIDIA's runtime mounts no Vulkan driver. Some clusters mount that below /usr/local/nvidia.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    XDG_DATA_DIRS=/usr/local/nvidia/share:/usr/share \
    __EGL_VENDOR_LIBRARY_DIRS=/usr/local/nvidia/share/glvnd/egl_vendor.d:/etc/glvnd/egl_vendor.d:/usr/share/glvnd/egl_vendor.d
ENV XDG_CACHE_HOME=/cache LLAMA_CACHE=/models/downloads LLAMA_ARG_HOST=0.0.0.0
LABEL org.opencontainers.image.title=vkserve org.opencontainers.image.licenses=MIT
USER 10001:10001
VOLUME /models /cache
EXPOSE 8080
ENTRYPOINT ["vkserve"]

# For `vkserve validate`.
FROM runtime AS validation
USER root
RUN apt-get update && apt-get install --yes --no-install-recommends vulkan-validationlayers \
    && rm -rf /var/lib/apt/lists/*
USER 10001:10001

FROM runtime AS server
# Failures do not count while a model is downloaded and loaded.
HEALTHCHECK --start-period=1h --interval=10s --timeout=5s CMD ["vkserve-healthcheck"]
