#pragma once

#include "models/layers/transformer_config.h"

// Reads which layers have a sliding window. A window of 0 stands for all positions.
namespace tandem {

inline constexpr Key kWindowKey{"sliding_window", "attention.sliding_window"};

// Gives today's name for a kind of layer, which config.json may call by an older one.
std::string layer_kind(const JsonValue& name);

// The window's size. In GGUF, one that covers the whole context counts as none.
int read_window(Config& config, const TransformerConfig& c, int json_default);

// Gives `window` to the layers that config.json's layer_types lists as sliding. If it lists none,
// the layers from `first` on get it.
void set_windows(Config& config, TransformerConfig& c, int window, int first = 0);

// Where the one layer without a window lies in each period.
enum class FullLayer : uint8_t { last, first };

// Sets the windows of a model that is built around them. Unless its file says otherwise, all but
// one of each `period` layers have one.
void read_periodic_windows(Config& config, TransformerConfig& c, int json_default, int period,
                           FullLayer full = FullLayer::last);

// Whether config.json's layer_types gives each layer the kind `other`, and not full attention. If
// it lists none, all but each `period`-th layer are of that kind. `like_full` is another name
// that the model has for full attention.
std::vector<bool> layers_of_kind(Config& config, std::string_view other, int period, int layers,
                                 std::string_view like_full = "full_attention");

// Comes last, and refuses a window or a kind of layer that the model has not read.
void refuse_unread_windows(Config& config, int layers, int context_length);

}  // namespace tandem
