#pragma once

#include "engine/cpu/thread_pool.h"
#include "engine/ops/image.h"

namespace vkserve::cpu {

void compute_image(const ops::Im2Col& op, ThreadPool& pool);
void compute_image(const ops::Conv2d& op, ThreadPool& pool);
void compute_image(const ops::Pool2d& op, ThreadPool& pool);

}  // namespace vkserve::cpu
