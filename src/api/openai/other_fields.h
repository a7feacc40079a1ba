#pragma once

#include "api/field.h"

namespace tandem::api::openai {

// Deals with the fields of a body that its route has not read. One that would change the answer is
// refused, one that cannot is passed over, and an unknown one is reported as ignored.
void check_other_fields(const Fields& body);

}  // namespace tandem::api::openai
