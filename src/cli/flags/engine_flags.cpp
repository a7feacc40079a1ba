#include "cli/flags/engine_flags.h"

#include <chrono>
#include <csignal>
#include <map>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "cli/flags/flag_values.h"
#include "engine/find_draft.h"
#include "engine/ranks/follower.h"
#include "hub/ollama_store.h"
#include "hub/resolve.h"
#include "models/draft/checkpoint.h"
#include "models/estimates.h"
#include "runtime/split/launcher.h"
#include "runtime/split/neighbours.h"
#include "text/tokenizer.h"

namespace tandem::cli {
namespace {

// The rest is left for activations, the tokenizer and the system.
constexpr double kMemoryShare = 0.9;

uint64_t usable_memory(const EngineFlags& flags, const Pack& pack, int ranks_here) {
  const std::optional<tandem_device_info> gpu = pack.describe_device();
  const uint64_t bytes = gpu ? gpu->free_bytes : this_machine().memory_bytes / ranks_here;
  const std::optional<uint64_t> budget = flags.budget();
  if (gpu && budget > bytes) {
    fail("--memory-budget is {}, and the GPU has {} free. Lower it.", format_bytes(*budget),
         format_bytes(bytes));
  }
  return budget.value_or(static_cast<uint64_t>(kMemoryShare * static_cast<double>(bytes)));
}

std::optional<int> given_threads(const EngineFlags& flags) {
  return read_count("--threads", flags.threads, 1, ThreadPool::kMaxThreads);
}

int thread_count(const EngineFlags& flags, int ranks_here) {
  return given_threads(flags).value_or(
      std::min(this_machine().default_threads(ranks_here), ThreadPool::kMaxThreads));
}

// Returns null unless the flags split the model.
std::unique_ptr<Ranks> join_ranks(const EngineFlags& flags) {
  const int wanted = flags.rank_count();
  if (wanted == 1) return nullptr;
  const std::optional<Launch> launch = find_launch();
  if (!launch) {
    fail<UsageError>(
        "--tensor-parallel-size {0} needs {0} ranks. Put Open MPI's 'mpirun -n {0}' before the "
        "command.",
        wanted);
  }
  if (launch->size != wanted) {
    fail<UsageError>("--tensor-parallel-size is {}, and mpirun started {}. Make them equal.",
                     wanted, launch->size);
  }
  widen_default_binding(flags.threads);
  return join_model_ranks();
}

DraftOptions draft_options(const EngineFlags& flags) {
  constexpr std::string_view kBoth = "ngram,";
  const std::string name = flags.draft.value_or("ngram");
  DraftOptions options;
  options.length = read_count("--draft-tokens", flags.draft_tokens, 1, kMostDraftTokens);
  options.branches = read_count("--draft-branches", flags.draft_branches, 0, kMostDraftTokens);
  if (name == "off" && options.length) fail<UsageError>("--draft-tokens needs a --draft.");
  options.lookup = name == "ngram" || name.starts_with(kBoth);
  if (!flags.draft) options.head_wish = DraftOptions::HeadWish::welcome;
  if (name == "off" || name == "ngram") return options;
  if ((name == "mtp" || name == "ngram,mtp") && !is_listed("mtp/config.json")) {
    options.head_wish = DraftOptions::HeadWish::required;
    return options;
  }
  options.path = name.substr(options.lookup ? kBoth.size() : 0);
  if (!is_listed(*options.path) && name.find('/') == std::string::npos) {
    fail<UsageError>("--draft is '{}'. Give off, ngram, mtp, or the path or hub name of a draft.",
                     printable(name));
  }
  return options;
}

std::optional<std::filesystem::path> find_adapter(const EngineOptions& options,
                                                  const std::string& model) {
  std::vector<std::filesystem::path> adapters;
  if (const auto stored = hub::find_ollama_model(model)) adapters = stored->adapters;
  const bool has_its_own = !adapters.empty();
  if (options.adapter) adapters.push_back(resolve_model(options.adapter->string(), Need::adapter));
  if (adapters.size() > 1 || (has_its_own && options.model.takes_adapters))
    fail("{} has a LoRA adapter of its own, and only one can apply. Use a model without it.",
         model);
  return adapters.empty() ? std::nullopt : std::optional(adapters.front());
}

void check_vocabulary(const std::filesystem::path& draft, const std::string& draft_name,
                      const std::string& model) {
  const auto own = Tokenizer::load(resolve_model(model, Need::tokenizer));
  const auto other = Tokenizer::load(draft);
  for (TokenId id = 0; id < static_cast<TokenId>(std::min(own->size(), other->size())); ++id) {
    const std::string wanted = own->token_bytes(id);
    const std::string given = other->token_bytes(id);
    // Models of one family may have different special tokens at the same ids.
    if (wanted == given || own->is_special(id) || other->is_special(id)) continue;
    fail(
        "{} cannot draft for {}: its token {} is '{}', not '{}'. Use a model with the same "
        "vocabulary.",
        draft_name, model, id, printable(given), printable(wanted));
  }
}

}  // namespace

void EngineFlags::declare_formats(Flags& flags) {
  flags
      .add("--weights", weights,
           "How to hold the weights: q8 by default; a quantised GGUF keeps its values")
      .choices = {"f32", "bf16", "q8", "q4"};
  flags.add("--kv", kv, "How to hold keys and values: q8 by default, or f16 on a GPU").choices = {
      "f32", "f16", "q8"};
}

void EngineFlags::declare_sizes(Flags& flags) {
  declare_formats(flags);
  flags.add("--max-model-len", max_model_len,
            "Most tokens of prompt and answer together: by default the model's own limit", "N");
  flags.add("--memory-budget", memory_budget,
            "Most memory for all the models: 90% of the machine's, or the GPU's, by default",
            "SIZE");
}

void EngineFlags::declare(Flags& flags) {
  declare_sizes(flags);
  declare_execution(flags);
  flags.add("--kv-memory", kv_memory, "Most memory for keys and values, such as 2G", "SIZE");
  flags.add("--chat-template", chat_template,
            "A Jinja template, or a JSON file with one, in place of the model's", "FILE");
  flags.add("--lora", lora,
            "A LoRA adapter to apply: PEFT's folder, a .gguf file or a Hugging Face id", "ADAPTER");
  flags.add("--draft", draft,
            "The drafter: off, ngram, mtp for the model's own head, a draft or a smaller model, or "
            "ngram,DRAFT for both; by default ngram, with any head",
            "DRAFT");
  flags.add("--draft-tokens", draft_tokens,
            "Draft tokens to verify in each step: adaptive by default", "N");
  flags.add("--draft-branches", draft_branches,
            "Most tokens to verify beside a sequence's chain of draft tokens", "N");
  flags
      .add("--numa", numa,
           "Split the weights over NUMA nodes: by default if a short timing favours it")
      .choices = {"on", "off"};
}

void EngineFlags::declare_ranks(Flags& flags) {
  flags
      .add("--tensor-parallel-size", ranks,
           "Split the model over the N ranks of 'mpirun -n N'; also -tp", "N")
      .nickname = "-tp";
}

std::optional<uint64_t> EngineFlags::budget() const {
  std::optional<uint64_t> bytes;
  if (memory_budget) read_size("--memory-budget", memory_budget, bytes.emplace());
  return bytes;
}

int EngineFlags::rank_count() const {
  const int count = read_count("--tensor-parallel-size", ranks, 1, Ranks::kMost).value_or(1);
  if (count > 1 && numa == "on") {
    fail<UsageError>(
        "--numa on cannot go with --tensor-parallel-size. Start a rank for each NUMA node "
        "instead.");
  }
  if (count > 1 && pack == "cuda") {
    fail<UsageError>(
        "the CUDA pack cannot split a model. Leave out --tensor-parallel-size, or --pack cuda.");
  }
  return count;
}

void EngineFlags::declare_machine(Flags& flags) {
  flags.add("-t,--threads", threads, "By default one per physical core that we may use", "N");
  flags.add("--pack", pack, "The kernel pack to use; 'tandem doctor' lists them", "NAME");
}

void EngineFlags::declare_execution(Flags& flags) {
  declare_machine(flags);
  flags.add("--eager", eager, "Run op by op, without a plan: slower, with the same results");
  flags.add("--profiler-config", profiler_config,
            R"(Records where time goes: {"profiler": "trace", "dir": "DIR"})", "JSON");
}

std::string_view EngineFlags::one_for_text() const {
  const std::string_view shared = first_given(
      {{"--weights", weights.has_value()}, {"--max-model-len", max_model_len.has_value()}});
  return shared.empty() ? one_for_generating() : shared;
}

std::string_view EngineFlags::one_for_generating() const {
  return first_given({{"--kv", kv.value_or("f16") != "f16"},
                      {"--kv-memory", kv_memory.has_value()},
                      {"--draft", draft.value_or("off") != "off"},
                      {"--draft-tokens", draft_tokens.has_value()},
                      {"--draft-branches", draft_branches.has_value()},
                      {"--lora", lora.has_value()},
                      {"--chat-template", chat_template.has_value()},
                      {"--numa", numa == "on"},
                      {"--tensor-parallel-size", ranks > 1}});
}

EngineOptions EngineFlags::options() const {
  const std::map<std::string, WeightFormat> formats{{"f32", WeightFormat::f32},
                                                    {"bf16", WeightFormat::bf16},
                                                    {"q8", WeightFormat::q8},
                                                    {"q4", WeightFormat::q4}};
  EngineOptions options;
  if (weights) options.model.weights = formats.at(*weights);
  if (kv) options.model.kv = kv_named(*kv);
  options.eager = eager;
  if (numa) options.numa = numa == "on";
  options.draft = draft_options(*this);
  if (lora) options.adapter = *lora;
  options.max_model_len = max_model_len;
  if (max_model_len && *max_model_len < 2) {
    fail<UsageError>("--max-model-len is {}; it must be at least 2.", *max_model_len);
  }
  if (kv_memory) {
    options.kv_memory = parse_bytes(*kv_memory);
    if (!options.kv_memory) {
      fail<UsageError>("--kv-memory takes a size such as 512M or 2G, not '{}'.",
                       printable(*kv_memory));
    }
  }
  return options;
}

void EngineFlags::check() const {
  given_threads(*this);
  static_cast<void>(budget());
  static_cast<void>(rank_count());
  if (profiler_config) parse_profiler_config(*profiler_config);
}

bool EngineFlags::follow_if_not_first(const std::string& model) const {
  const std::optional<Launch> launch = find_launch();
  if (launch && launch->rank == 0 && launch->size > 1 && !ranks) {
    log::warn(
        "each of the {0} ranks loads the whole model. To split it, add --tensor-parallel-size {0}.",
        launch->size);
  }
  if (!launch || launch->rank == 0 || rank_count() == 1) return false;
  log::keep_quiet();
  // Rank 0 says when to stop, once its requests have drained.
  for (const int signal : {SIGTERM, SIGINT}) std::signal(signal, SIG_IGN);
  EngineFlags own = *this;
  own.profiler_config.reset();
  const EngineHost host(own);
  ranks::follow([&] { return Checkpoint::open(resolve_model(model, Need::weights)); },
                host.device(), host.memory_left());
  return true;
}

EngineHost::EngineHost(const EngineFlags& flags, Profiling profiling)
    : ranks_(join_ranks(flags)),
      ranks_here_(ranks_ ? divide_host(*ranks_) : 1),
      host_(thread_count(flags, ranks_here_), flags.pack,
            parse_profiler_config(flags.profiler_config.value_or("{}")), built_in_profilers(),
            ranks_ || flags.numa == "off" ? nullptr : find_numa_nodes()),
      device_(host_.device()),
      eager_(flags.eager),
      self_test_ops_(device().packs.front()->ops_run()),
      memory_left_(usable_memory(flags, *device().packs.front(), ranks_here_)) {
  device_.ranks = ranks_.get();
  Profiler* profiler = device().profiler;
  if (profiler != nullptr && profiling == Profiling::at_once)
    profiler->start(profiler->default_window());
}

std::string EngineHost::describe_machine() const {
  const int threads = device().pool->size();
  const std::optional<tandem_device_info> gpu = device().packs.front()->describe_device();
  return fmt::format("pack {}{}, {} thread{}", pack_name(),
                     gpu ? " on " + printable(gpu->name) : "", threads, threads == 1 ? "" : "s");
}

std::unique_ptr<diffusion::Pipeline> EngineHost::load(
    std::shared_ptr<const diffusion::ImageModel> model, const std::string& name) {
  require_pack_fits(*device().packs.front(), name, nullptr);
  const uint64_t needed = diffusion::estimate_memory(*model);
  if (needed > this_machine().memory_bytes) {
    log::warn("{} may need {} of memory, and this machine has {}.", name, format_bytes(needed),
              format_bytes(this_machine().memory_bytes));
  }
  if (model->config().has_safety_checker)
    log::warn("{} comes with a safety checker, which tandem does not run.", name);
  const auto start = std::chrono::steady_clock::now();
  Device yielding = device();
  yielding.yields = true;
  auto pipeline = std::make_unique<diffusion::Pipeline>(std::move(model), yielding, eager_);
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  log::info("loaded {} in {:.2f} s: {}; {}", name, took.count(), pipeline->describe(),
            describe_machine());
  return pipeline;
}

std::unique_ptr<retrieval::Encoder> EngineHost::load(const Checkpoint& checkpoint,
                                                     const std::string& name,
                                                     const retrieval::EncoderOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  auto encoder = std::make_unique<retrieval::Encoder>(checkpoint, name, options, device());
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  log::info("loaded {} in {:.2f} s: {}, for texts of {} tokens; {}", name, took.count(),
            encoder->model().describe(), encoder->longest_passage(), describe_machine());
  return encoder;
}

std::unique_ptr<speech::SpeechModel> EngineHost::load(const Checkpoint& checkpoint,
                                                      const std::string& name,
                                                      const speech::SpeechOptions& options) {
  require_pack_fits(*device().packs.front(), name, &checkpoint);
  const auto start = std::chrono::steady_clock::now();
  Device yielding = device();
  yielding.yields = true;
  auto model = std::make_unique<speech::SpeechModel>(checkpoint, options, yielding);
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  log::info("loaded {} in {:.2f} s: {}; {}", name, took.count(), model->model().describe(),
            describe_machine());
  return model;
}

std::unique_ptr<Engine> EngineHost::load(const Checkpoint& checkpoint, const std::string& name,
                                         EngineOptions options, std::optional<uint64_t> budget) {
  require_pack_fits(*device().packs.front(), name, &checkpoint);
  const std::string draft_name = options.draft.path.value_or("its own").string();
  find_draft(checkpoint, name, options.draft);
  if (const auto& path = options.draft.path; path && !DraftCheckpoint::is_at(*path))
    check_vocabulary(*path, draft_name, name);
  options.adapter = find_adapter(options, name);
  const auto start = std::chrono::steady_clock::now();
  auto engine =
      std::make_unique<Engine>(checkpoint, name, options, device(), budget.value_or(memory_left_));
  if (!budget) memory_left_ -= engine->memory_bytes();
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  const std::string& placement = engine->describe_placement();
  log::info("loaded {} in {:.2f} s: {} for {} tokens; {}{}", name, took.count(),
            engine->model().describe(), engine->context_length(),
            placement.empty() ? "" : placement + "; ", describe_machine());
  if (const std::string draft = engine->describe_draft(); !draft.empty())
    log::info("its draft is {}: {}", draft_name, draft);
  return engine;
}

}  // namespace tandem::cli
