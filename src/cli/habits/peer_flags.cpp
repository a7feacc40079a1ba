#include "cli/habits/peer_flags.h"

#include <algorithm>

#include "cli/command.h"

namespace tandem::cli {
namespace {

using Takes = PeerFlag::Takes;

constexpr PeerFlag renamed(std::string_view names, std::string_view ours,
                           std::string_view values = {}, std::string_view refusal = {}) {
  return {names, Takes::value, ours, values, refusal};
}

constexpr PeerFlag always_on(std::string_view names, Takes takes = Takes::nothing) {
  return {names, takes};
}

constexpr PeerFlag only(std::string_view names, std::string_view values, std::string_view refusal,
                        Takes takes = Takes::value) {
  return {names, takes, {}, values, refusal};
}

constexpr PeerFlag refused(std::string_view names, std::string_view refusal) {
  return {names, Takes::nothing, {}, {}, refusal};
}

constexpr std::string_view kUseWorkers =
    "One process uses every core. For several workers, use 'tandem up'.";
constexpr std::string_view kUseThinkingArgument =
    R"(To turn thinking off, use --default-chat-template-kwargs '{"enable_thinking": false}'.)";

constexpr PeerFlag kPeerFlags[]{
    renamed("-m,--model,--model-path,-hf,-hfr,--hf-repo", kModelName),
    renamed("-hff,--hf-file", kModelFile),
    renamed("--revision", kModelRevision),
    renamed("-c,--ctx-size", kSharedContext, "0"),
    {"-kvu,--kv-unified", Takes::nothing, kUnifiedCache},
    renamed("--context-length", "--max-model-len"),
    renamed("-np,--parallel,--max-running-requests", "--max-num-seqs", "-1"),
    renamed("--tp,--tp-size", "--tensor-parallel-size"),
    renamed("-a", "--served-model-name"),
    renamed("--dtype", "--weights",
            "auto,float32=f32,float=f32,bfloat16=bf16,float16=bf16,half=bf16",
            "Use --weights f32, bf16, q8 or q4."),
    renamed("--kv-cache-dtype,-ctk,--cache-type-k,-ctv,--cache-type-v", "--kv",
            "auto,f32=f32,f16=f16,bf16=f16,bfloat16=f16,float16=f16,q8_0=q8,fp8=q8,fp8_e4m3=q8,"
            "fp8_e5m2=q8",
            "Use --kv q8, f16 or f32."),
    renamed("--kv-cache-memory-bytes", "--kv-memory"),
    {"--enforce-eager", Takes::nothing, "--eager"},
    renamed("--sleep-idle-seconds", "--idle-timeout", "-1"),
    renamed("--chat-template-file", "--chat-template"),
    renamed("--chat-template-kwargs", "--default-chat-template-kwargs"),
    renamed("-md,--model-draft,-hfd,-hfrd,--hf-repo-draft", "--draft"),
    renamed("--temp,--temperature", "temperature"),
    renamed("--top-k", "top_k"),
    renamed("--top-p", "top_p"),
    renamed("--min-p", "min_p"),
    renamed("--repeat-penalty", "repetition_penalty"),
    renamed("--presence-penalty", "presence_penalty"),
    renamed("--frequency-penalty", "frequency_penalty"),
    renamed("-n,--predict,--n-predict", "max_new_tokens", "-1"),

    always_on("--jinja,--enable-auto-tool-choice,--enable-prefix-caching,--cache-prompt"),
    always_on("--enable-chunked-prefill,-cb,--cont-batching,--no-context-shift"),
    always_on("--metrics,--enable-metrics,--enable-prompt-tokens-details"),
    always_on("--async-scheduling,--enable-reasoning,--no-slots,--no-mmproj-offload"),
    // The model's own files settle these. No code of a model's is ever run.
    {"--embedding,--embeddings,--is-embedding,--rerank,--reranking", Takes::nothing,
     kServesEncoder},
    // Any number of adapters, of any rank, share a batch.
    always_on(
        "--max-loras,--max-lora-rank,--max-cpu-loras,--max-loras-per-batch,--max-loaded-loras",
        Takes::value),
    always_on("--fully-sharded-loras,--trust-remote-code"),
    only("--lora-dtype", "auto", "An adapter has the precision of --weights. Leave it out."),
    always_on("--tool-call-parser,--reasoning-parser", Takes::value),
    only("-fa,--flash-attn", "on,auto,1,true", "Attention is always fused. Leave it out.",
         Takes::optional_value),
    only("--task,--runner,--convert", "auto,generate,embed,score,pooling",
         "The model's files say what it serves. Leave it out."),
    only("-q,--quantization",
         "awq,awq_marlin,gptq,gptq_marlin,compressed-tensors,fp8,modelopt,modelopt_fp4,mxfp4,gguf",
         "Use --weights q4, or a GGUF, AWQ or GPTQ copy of the model."),
    only("--load-format,--config-format,--tokenizer-mode", "auto,hf,mistral,safetensors,gguf",
         "Use a safetensors or GGUF copy of the model."),
    only("--generation-config", "auto", "Use --override-generation-config JSON."),
    only("--reasoning-format", "auto,deepseek",
         "Reasoning always comes in a field of its own. Leave it out."),
    only("--reasoning-budget", "-1", kUseThinkingArgument),
    only("-rea,--reasoning", "auto", kUseThinkingArgument),
    only("-ngl,--gpu-layers,--n-gpu-layers", "0,auto",
         "Leave it out for the CPU, or use --pack cuda to put the whole model on a GPU."),
    only("-dev,--device", "cpu,none,auto", "For a GPU, use --pack cuda."),
    only("-pp,--pipeline-parallel-size", "1",
         "To split a model over machines, use --tensor-parallel-size N."),
    only("-dp,--dp,--dp-size,--data-parallel-size", "1", kUseWorkers),

    refused("--gpu-memory-utilization,--mem-fraction-static,--swap-space,--cpu-offload-gb",
            "Use --memory-budget SIZE."),
    refused("-cram,--cache-ram,--max-total-tokens", "Use --kv-memory SIZE."),
    refused("--slot-save-path", "Use --cache-dir DIR."),
    refused("-b,--batch-size,-ub,--ubatch-size,--max-num-batched-tokens,--chunked-prefill-size",
            "Each step is sized by its time. Leave it out."),
    refused("-tb,--threads-batch,--threads-http", "Use --threads N, which covers all work."),
    refused("--mlock,--no-mmap,--mmap,-rtr,--no-warmup",
            "Weights are always repacked into the server's own memory. Leave it out."),
    refused("-sm,--split-mode,-ts,--tensor-split,-mg,--main-gpu,-ot,--override-tensor,-cmoe,"
            "--cpu-moe,-ncmoe,--n-cpu-moe",
            "A model runs whole on the CPU, or on one GPU with --pack cuda. Leave it out."),
    refused(
        "--no-enable-prefix-caching,--no-cache-prompt,--disable-radix-cache,--cache-reuse",
        "A cached prefix gives the same bits. Leave it out, or send each request a cache_salt."),
    refused("--block-size,--page-size,--attention-backend,--disable-cuda-graph,--prio,--fit",
            "tandem chooses that itself. Leave it out."),
    refused("--samplers,--repeat-last-n",
            "The order and reach of sampling are fixed. Leave it out."),
    refused("--pooling", "The model's files choose the pooling. Leave it out."),
    refused("--no-jinja", "Use --chat-template FILE, or /v1/completions."),
    refused("--context-shift,--keep", "A full context is an error. Raise --max-model-len."),
    refused("-s,--seed,--random-seed",
            R"(Send a seed with each request, or use --override-generation-config '{"seed": N}'.)"),
    refused(
        "--speculative-config,--speculative-algorithm,--speculative-draft-model-path,--spec-type",
        "Use --draft ngram, or --draft MODEL."),
    refused("--draft-max,--draft-n,--draft-min,--spec-draft-n-max", "Use --draft-tokens N."),
    refused("--mm-processor-kwargs,--image-min-tokens",
            "Only --image-max-tokens N changes an image's size. Use it, or leave this out."),
    refused("--allowed-local-media-path,--media-path",
            "A client can name no file of the server's. Send data URLs."),
    refused("--lora-scaled,--lora-init-without-apply",
            "Use --lora ADAPTER, or --lora-modules NAME=ADAPTER."),
    refused("--rope-scaling,--rope-scale,--rope-freq-base,--yarn-orig-ctx,--hf-overrides,"
            "--override-kv,--tokenizer",
            "Change it in a copy of the model's folder, and serve that."),
    refused("-hft,--hf-token", "Set HF_TOKEN."),
    refused("--download-dir", "Set HF_HUB_CACHE."),
    refused("--offline", "Set HF_HUB_OFFLINE=1."),
    refused("-mu,--model-url", "Download the file, and give its path."),
    refused("--models-max", "Limit the loaded models with --memory-budget."),
    refused("-to,--timeout", "Use --read-timeout and --write-timeout."),
    refused("-v,--verbose,--log-disable,--uvicorn-log-level,--disable-log-requests,"
            "--disable-log-stats,--disable-uvicorn-access-log",
            "Use --log-level debug, info, warn or off."),
    refused("--log-file", "The log goes to standard error. Add 2>FILE."),
    refused("--no-webui", "The console at / needs the API key for all that it does. Leave it out."),
};

}  // namespace

const PeerFlag* find_peer_flag(std::string_view name) {
  const auto* found = std::ranges::find_if(kPeerFlags, [&](const PeerFlag& flag) {
    return std::ranges::count(split_names(flag.names), name) > 0;
  });
  return found == std::end(kPeerFlags) ? nullptr : found;
}

std::vector<std::string> peer_flag_names() {
  std::vector<std::string> names;
  for (const PeerFlag& flag : kPeerFlags)
    std::ranges::move(split_names(flag.names), std::back_inserter(names));
  return names;
}

}  // namespace tandem::cli
