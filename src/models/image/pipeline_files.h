#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

// Lists the files that we read of diffusers' layout: a whole pipeline, or an autoencoder by itself.
namespace tandem::pipeline {

inline constexpr std::string_view kIndex = "model_index.json";
inline constexpr std::string_view kSchedulerFile = "scheduler/scheduler_config.json";

// `name` is a path relative to the model's root.
using HasFile = std::function<bool(std::string_view name)>;

bool is_at(const std::filesystem::path& folder);  // True only for a whole pipeline.
bool is_among(const HasFile& has);

struct Files {
  std::vector<std::string> small;
  std::vector<std::string> weights;  // Each component's fp16 variant, where there is one.
};

// Weights that are absent, or only in another format, are an Error about `model`.
Files files_among(const HasFile& has, const std::string& model);
bool is_complete(const HasFile& has);

// Returns the weights file in one component's folder, preferring the fp16 variant.
std::filesystem::path weights_in(const std::filesystem::path& folder);

}  // namespace tandem::pipeline
