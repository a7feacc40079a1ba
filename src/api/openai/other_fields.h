#pragma once

#include "api/field.h"

namespace tandem::api::openai {

// Checks the fields of a body that its route has not read. A field that would change the answer is
// refused, one that cannot is accepted, and an unknown one is reported as ignored.
void check_other_fields(const Fields& body);

}  // namespace tandem::api::openai
