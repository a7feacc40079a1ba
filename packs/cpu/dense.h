#pragma once

// The f32 matmul and softmax that training needs. tandem_pack describes both.

#include "tandem/kernel_pack.h"

namespace tandem::cpu {

void multiply(const tandem_product* product);
void softmax(float* values, int64_t count, float* largest, float* sum);

}  // namespace tandem::cpu
