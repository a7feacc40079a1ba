#pragma once

#include <span>
#include <string>

#include "train/record.h"

namespace tandem::train {

// An SVG image of the loss and the acceptance length over the steps.
std::string plot(std::span<const Record> records);

}  // namespace tandem::train
