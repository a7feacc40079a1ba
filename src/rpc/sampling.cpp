#include "rpc/sampling.h"

#include <algorithm>
#include <charconv>

#include "engine/sampling/settings.h"

namespace tandem::rpc {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

const FieldDescriptor* field_named(const Message& message, std::string_view name) {
  const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(std::string(name));
  if (field == nullptr)
    fail("{} has no field {}. Add it to scheduler.proto.", message.GetTypeName(), name);
  return field;
}

double get_number(const Message& message, std::string_view name) {
  const FieldDescriptor* field = field_named(message, name);
  const auto& access = *message.GetReflection();
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT32) return access.GetInt32(message, field);
  return field->cpp_type() == FieldDescriptor::CPPTYPE_FLOAT ? access.GetFloat(message, field)
                                                             : access.GetDouble(message, field);
}

void set_number(Message& message, std::string_view name, double value) {
  const FieldDescriptor* field = field_named(message, name);
  const auto& access = *message.GetReflection();
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT32) {
    access.SetInt32(&message, field, static_cast<int32_t>(std::min<double>(value, INT32_MAX)));
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_FLOAT) {
    access.SetFloat(&message, field, static_cast<float>(value));
  } else {
    access.SetDouble(&message, field, value);
  }
}

// The client's 0.7 arrives as a float, and should sample the same tokens as 0.7 does over HTTP.
double as_written(float value) {
  const std::string text = fmt::format("{}", value);
  double written = value;
  std::from_chars(text.data(), text.data() + text.size(), written);
  return written;
}

void write_setting(const CountSetting& setting, int64_t value, bool /*exactly*/,
                   wire::GenerateRequest& request) {
  set_number(*request.mutable_sampling_params(), setting.name,
             value > 0 ? static_cast<double>(value) : -1);
}

void write_setting(const RealSetting& setting, double value, bool exactly,
                   wire::GenerateRequest& request) {
  set_number(*request.mutable_sampling_params(), setting.name, value);
  if (exactly) set_number(*request.mutable_exact(), setting.name, value);
}

int64_t read_setting(const CountSetting& setting, const wire::GenerateRequest& request) {
  return static_cast<int64_t>(get_number(request.sampling_params(), setting.name));
}

double read_setting(const RealSetting& setting, const wire::GenerateRequest& request) {
  if (request.has_exact()) return get_number(request.exact(), setting.name);
  const auto rounded = static_cast<float>(get_number(request.sampling_params(), setting.name));
  // A field that is left out reads as 0. Only for the temperature does a client mean that.
  const bool is_unset = rounded == 0 && setting.value != &Sampling::temperature;
  return is_unset ? Sampling().*setting.value : as_written(rounded);
}

}  // namespace

void write_sampling(const Sampling& sampling, bool exactly, wire::GenerateRequest& request) {
  for_each_sampling_setting([&](const auto& setting) {
    write_setting(setting, sampling.*setting.value, exactly, request);
  });
}

SamplingRequest read_sampling(const wire::GenerateRequest& request) {
  SamplingRequest sampling;
  for_each_sampling_setting(
      [&](const auto& setting) { sampling.*setting.requested = read_setting(setting, request); });
  if (request.has_seed()) sampling.seed = static_cast<int64_t>(request.seed());
  return sampling;
}

void write_model_defaults(const GenerationDefaults& defaults, wire::TextRules& rules) {
  for_each_sampling_setting([&](const auto& setting) {
    if (setting.model_default == nullptr) return;
    if (const auto& value = defaults.*setting.model_default)
      set_number(rules, setting.name, *value);
  });
  rules.mutable_end_tokens()->Add(defaults.end_tokens.begin(), defaults.end_tokens.end());
}

GenerationDefaults read_model_defaults(const wire::TextRules& rules) {
  GenerationDefaults defaults;
  for_each_sampling_setting(
      [&]<class Number, class Stored>(const SamplingSetting<Number, Stored>& setting) {
        if (setting.model_default != nullptr &&
            wire::TextRules::GetReflection()->HasField(rules, field_named(rules, setting.name))) {
          defaults.*setting.model_default = static_cast<Stored>(get_number(rules, setting.name));
        }
      });
  defaults.end_tokens.assign(rules.end_tokens().begin(), rules.end_tokens().end());
  return defaults;
}

}  // namespace tandem::rpc
