#pragma once

#include "text/jinja/value.h"

namespace tandem {

// Checks a request's messages, and puts them in the one form that templates expect:
// - content is a string: text parts are joined by newlines, and `no_content` stands in for null;
// - other null fields are dropped;
// - reasoning is present under both of the names that templates read;
// - a standard role counts as the template's own text, since some build "<|user|>" out of it;
// - so do the markers of reasoning and calls in an assistant's own text;
// - markers at which a template would cut that text are hidden, except those of leading reasoning.
// Anything other than a list of such messages is a RequestError.
jinja::Value prepare_messages(const jinja::Value* messages, const jinja::Value& no_content);

// Says which messages' content a template gets as a list of parts, as transformers' processors
// give it.
struct ContentParts {
  // A user's message that has this as trusted text gets an image part in its place.
  std::string_view image_mark;
  bool for_all = false;  // Some templates take nothing but lists.
};
// `messages` come from prepare_messages().
jinja::Value with_parts(const jinja::Value& messages, const ContentParts& parts);

// Restores the markers that prepare_messages() hid, in the text that a template rendered.
MarkedText with_markers_restored(const MarkedText& text);

// Marks the reasoning and tool-call markers in an assistant's text as trusted, so that they become
// tokens again. None of them can end a turn or begin another.
MarkedText with_own_markers(const MarkedText& text);

}  // namespace tandem
