#pragma once

#include "api/chat/template_message.h"
#include "text/template_traits.h"

// Hosted APIs take conversations that a chat template would fail on, or drop text from. Each step
// here changes only what the template cannot take, and loses no text. What it makes of a message
// depends only on those before it, so the next request's prompt starts as this one's does.
namespace tandem::api {

// Many templates allow one system message, at the start. So the leading ones are merged, and a
// later one joins the user or tool turn before it, or else the one after it, or else becomes a user
// turn.
void fold_system_messages(TemplateMessages& messages);

// Adds a paragraph to the system message, which it makes if there is none.
void add_to_system_message(std::string_view text, TemplateMessages& messages);

// Many templates show no ids, so results are put in the order of their calls. A result that
// follows no call, as after a compaction, becomes a user's message.
void pair_results(TemplateMessages& messages);

// Gives a template the roles that it takes, in an order that it takes.
void fit_roles(const TemplateTraits& traits, TemplateMessages& messages);

}  // namespace tandem::api
