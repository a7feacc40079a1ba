#include "models/layers/streams.h"

#include "models/layers/norm.h"

namespace tandem {
namespace {

// The weights of one hyper-connection.
class Connection {
 public:
  Connection(const Scope& scope, const StreamsConfig& s, Name name, Value streams)
      : scope_(scope), s_(s), name_(name), normed_(streams) {
    with_name("hc_norm", "norm",
              [&](Name norm) { return normed_ = norm_streams(scope, streams, norm, s); });
  }

  // These two come first, so that their matmuls can run as one.
  [[nodiscard]] Value narrowed() const {
    return project("input_mix_weight_down", "down", 0, s_.rank);
  }
  [[nodiscard]] Value injections() const {
    return project("block_inject_weight", "inject", s_.rank, s_.count);
  }

  [[nodiscard]] Value mean(Value narrowed) const {
    Recorder& g = *normed_.recorder;
    const float share = 1.0F / static_cast<float>(s_.count);
    const Value inner = g.activate(share * narrowed, TANDEM_SILU);
    const Value gates = with_name("input_mix_weight_up", "up", [&](Name up) {
      return scope_.linear(inner, up, normed_.width(), Bias::no, Role::sensitive);
    });
    return g.sum_heads(g.activate(gates, TANDEM_SIGMOID) * normed_,
                       static_cast<int>(normed_.width() / s_.count), share);
  }

 private:
  Value with_name(std::string_view in_transformers, std::string_view in_gguf,
                  const std::function<Value(Name)>& use) const {
    return use({fmt::format("{}.{}", name_.transformers, in_transformers),
                fmt::format("{}_{}", name_.gguf, in_gguf)});
  }

  // GGUF may have both matrices in one tensor, where this one starts at the row `first`.
  [[nodiscard]] Value project(std::string_view in_transformers, std::string_view in_gguf, int first,
                              int rows) const {
    const std::string joined = fmt::format("{}_down_inject", name_.gguf);
    return with_name(in_transformers, in_gguf, [&](Name own) {
      if (!scope_.has(joined)) return scope_.linear(normed_, own, rows, Bias::no, Role::sensitive);
      const Module both = scope_.module(joined, {s_.rank + s_.count, normed_.width()});
      return scope_.linear(normed_, scope_.part(both, own.gguf, first, rows), Role::sensitive);
    });
  }

  const Scope& scope_;
  const StreamsConfig& s_;
  Name name_;
  Value normed_;
};

}  // namespace

Value in_each_stream(Value x, int count) {
  if (count == 1) return x;
  const Value half = in_each_stream(x, count / 2);
  const Value even = x.recorder->concatenate(half, half);
  return count % 2 == 0 ? even : x.recorder->concatenate(even, x);
}

Value norm_streams(const Scope& scope, Value streams, Name name, const StreamsConfig& s) {
  return streams.recorder->grouped_rms_norm(
      streams, norm_weights(scope, name, streams.width(), s.norm), s.count);
}

Value pass_block(const Scope& layer, const StreamsConfig& s, Name name, Value streams,
                 const std::function<Value(Value)>& block) {
  const Connection connection(layer, s, name, streams);
  const Value narrowed = connection.narrowed();
  const Value logits = connection.injections();
  const Value weights =
      2 * streams.recorder->activate(1.0F / static_cast<float>(s.count) * logits, TANDEM_SIGMOID);
  return streams + in_each_stream(block(connection.mean(narrowed)), s.count) * weights;
}

Value join_streams(const Scope& scope, const StreamsConfig& s, Name name, Value streams) {
  const Connection connection(scope, s, name, streams);
  return connection.mean(connection.narrowed());
}

}  // namespace tandem
