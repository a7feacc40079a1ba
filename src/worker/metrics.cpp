#include "worker/metrics.h"

#include <utility>
#include <vector>

#include "tandem/kernel_pack.h"

#include "json/writer.h"
#include "worker/step_metrics.h"

namespace tandem::worker {
namespace {

using Buckets = prometheus::Histogram::BucketBoundaries;
using Page = serving::MetricsPage;

// The bounds are vLLM's, so that its histograms and ours can be added up.
Buckets first_token_buckets() {
  return {0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75,
          1,     2.5,   5,    7.5,  10,   20,   40,   80,  160,  640, 2560};
}

Buckets next_token_buckets() {
  return {0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5,
          0.75, 1,     2.5,  5,     7.5, 10,   20,  40,  80};
}

Buckets request_buckets() {
  return {0.3, 0.5, 0.8, 1,  1.5, 2,   2.5, 5,   10,   15,  20,
          30,  40,  50,  60, 120, 240, 480, 960, 1920, 7680};
}

Buckets token_buckets() {
  Buckets buckets;
  for (int power = 1; power <= 100'000; power *= 10) {
    buckets.insert(buckets.end(), {1.0 * power, 2.0 * power, 5.0 * power});
  }
  return buckets;
}

void add_pool(Page& page, const SchedulerStats& stats) {
  page.gauge("vllm:num_requests_running", "Sequences that are being computed.", stats.running);
  page.gauge("vllm:num_requests_waiting", "Sequences in the queue.", stats.waiting);
  page.gauge("vllm:kv_cache_usage_perc", "The share of pages that sequences hold, from 0 to 1.",
             static_cast<double>(stats.held_pages) / std::max(stats.pages, 1));
  page.gauge("vllm:cache_config_info", "The pool's shape, in the labels.", 1,
             {{"block_size", std::to_string(TANDEM_PAGE_POSITIONS)},
              {"num_gpu_blocks", std::to_string(stats.pages)},
              {"enable_prefix_caching", "True"}});
  page.counter("vllm:num_preemptions_total", "Times that a sequence gave up its pages to others.",
               stats.preemptions);
  page.counter("tandem:computed_tokens_total", "Tokens that went through the model.",
               stats.computed_tokens);
  const int free_pages = stats.pages - stats.held_pages - stats.cached_pages;
  for (const auto& [state, pages] : {std::pair{"held", stats.held_pages},
                                     {"cached", stats.cached_pages},
                                     {"free", free_pages}}) {
    page.gauge("tandem:kv_pages", "Pages of keys and values.", pages, {{"state", state}});
  }
}

void add_work(Page& page, const EngineStats& stats) {
  page.counter("vllm:prompt_tokens_total", "Prompt tokens, cached or not.", stats.prompt_tokens);
  page.counter("vllm:generation_tokens_total", "Tokens drawn.", stats.output_tokens);
  page.counter("vllm:prefix_cache_queries_total", "Prompt tokens looked up in the prefix cache.",
               stats.prompt_tokens);
  page.counter("vllm:prefix_cache_hits_total", "Prompt tokens found in memory or on disk.",
               stats.cached_tokens);
  add_step_counts(page, {.eager = stats.eager_steps, .replayed = stats.replayed_steps});
}

void add_draft_tokens(Page& page, const DraftStats& stats) {
  page.counter("vllm:spec_decode_num_drafts_total", "Times that a sequence had guesses checked.",
               stats.steps);
  page.counter("vllm:spec_decode_num_draft_tokens_total", "Guesses checked.",
               DraftStats::total(stats.checked));
  page.counter("vllm:spec_decode_num_accepted_tokens_total", "Guesses that were right.",
               DraftStats::total(stats.accepted));
  for (int position = 0; position < kMostDraftTokens; ++position) {
    page.counter("vllm:spec_decode_num_accepted_tokens_per_pos_total",
                 "The same, by their place in the draft.", stats.accepted[position],
                 {{"position", std::to_string(position)}});
  }
}

void add_disk(Page& page, const DiskStats& stats) {
  page.gauge("tandem:disk_cache_bytes", "The size of the pages in --cache-dir.",
             static_cast<double>(stats.bytes));
  page.counter("tandem:disk_cache_pages_read_total", "Pages read from disk.", stats.pages_read);
  page.counter("tandem:disk_cache_pages_written_total", "Pages written to disk.",
               stats.pages_written);
  page.counter("tandem:disk_cache_read_failures_total", "Pages that were damaged or missing.",
               stats.read_failures);
  page.counter("tandem:disk_cache_write_failures_total",
               "Pages that the disk refused or was too slow for.", stats.write_failures);
}

}  // namespace

Metrics::Metrics(std::string model_name)
    : model_name_(std::move(model_name)),
      first_token_(first_token_buckets()),
      next_token_(next_token_buckets()),
      end_to_end_(request_buckets()),
      queue_(request_buckets()),
      inference_(request_buckets()),
      prefill_(request_buckets()),
      decode_(request_buckets()),
      prompt_tokens_(token_buckets()),
      output_tokens_(token_buckets()) {}

void Metrics::first_token(double seconds_since_arrival) {
  first_token_.Observe(seconds_since_arrival);
}

void Metrics::next_token(double seconds_since_last) { next_token_.Observe(seconds_since_last); }

void Metrics::finished(const GenerationSummary& summary) {
  const FinishReason reason = summary.finish_reason;
  ++finished_.at(static_cast<size_t>(reason));
  // An answer that was cut short would make the latencies look better than they are.
  if (reason == FinishReason::cancelled || reason == FinishReason::error) return;
  const double inference = summary.prefill_seconds + summary.decode_seconds;
  end_to_end_.Observe(summary.queue_seconds + inference);
  queue_.Observe(summary.queue_seconds);
  inference_.Observe(inference);
  prefill_.Observe(summary.prefill_seconds);
  decode_.Observe(summary.decode_seconds);
  prompt_tokens_.Observe(summary.prompt_tokens);
  output_tokens_.Observe(summary.output_tokens);
}

std::string Metrics::summary(const EngineStats& engine) const {
  const SchedulerStats& scheduler = engine.scheduler;
  const auto first = first_token_.Collect().histogram;
  const auto next = next_token_.Collect().histogram;
  JsonWriter json;
  json.begin_object().key("model").string(model_name_);
  json.key("running").integer(scheduler.running).key("waiting").integer(scheduler.waiting);
  json.key("kv_usage")
      .number(static_cast<double>(scheduler.held_pages) / std::max(scheduler.pages, 1));
  for (const auto& [name, count] : {std::pair{"prompt_tokens", engine.prompt_tokens},
                                    {"cached_tokens", engine.cached_tokens},
                                    {"output_tokens", engine.output_tokens},
                                    {"guessed_tokens", DraftStats::total(engine.draft.checked)},
                                    {"accepted_tokens", DraftStats::total(engine.draft.accepted)},
                                    {"first_tokens", first.sample_count},
                                    {"next_tokens", next.sample_count}}) {
    json.key(name).integer(static_cast<int64_t>(count));
  }
  json.key("first_token_seconds").number(first.sample_sum);
  return json.key("next_token_seconds").number(next.sample_sum).end_object().take();
}

Page Metrics::gather(const std::optional<EngineStats>& engine) const {
  Page page(Page::Labels{{"model_name", model_name_}});
  if (engine) {
    add_pool(page, engine->scheduler);
    add_work(page, *engine);
    add_draft_tokens(page, engine->draft);
    add_disk(page, engine->disk);
  }
  for (const auto& [reason, name] : {std::pair{FinishReason::stop, "stop"},
                                     {FinishReason::length, "length"},
                                     {FinishReason::cancelled, "abort"},
                                     {FinishReason::error, "error"}}) {
    page.counter("vllm:request_success_total", "Sequences that have ended.",
                 finished_.at(static_cast<size_t>(reason)), {{"finished_reason", name}});
  }
  page.histogram("vllm:time_to_first_token_seconds", "From arrival to the first token.",
                 first_token_);
  page.histogram("vllm:inter_token_latency_seconds", "From one token to the next.", next_token_);
  page.histogram("vllm:time_per_output_token_seconds", "The same, under its older name.",
                 next_token_);
  page.histogram("vllm:e2e_request_latency_seconds", "From arrival to the last token.",
                 end_to_end_);
  page.histogram("vllm:request_queue_time_seconds", "From arrival to the first step.", queue_);
  page.histogram("vllm:request_inference_time_seconds", "From the first step to the last token.",
                 inference_);
  page.histogram("vllm:request_prefill_time_seconds", "From the first step to the first token.",
                 prefill_);
  page.histogram("vllm:request_decode_time_seconds", "From the first token to the last.", decode_);
  page.histogram("vllm:request_prompt_tokens", "The lengths of prompts.", prompt_tokens_);
  page.histogram("vllm:request_generation_tokens", "The lengths of answers.", output_tokens_);
  return page;
}

}  // namespace tandem::worker
