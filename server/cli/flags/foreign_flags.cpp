// The rest of llama-server's flags. One that cannot change an answer is accepted with a notice. Any other is refused,
// unless its value asks for nothing.

#include <algorithm>

#include "engine/base/strings.h"
#include "server/cli/flags/readers.h"
#include "server/cli/flags/tables.h"

namespace vkserve::cli {
namespace {

// A row is written as in llama-server's help: the flag's names, and the names that negate it after `!`. Then come `=`
// if it takes a value, and its variable without LLAMA_ARG_. A refused flag's neutral values follow `|`.
struct Group {
    const char* reason;
    std::vector<const char*> rows;
};

std::vector<Group> ignored_tuning() {
    return {
        {"one pool of -t threads does all the work, placed by the system",
         {"-tb --threads-batch =", "-C --cpu-mask =", "-Cr --cpu-range =", "--cpu-strict =", "--prio =", "--poll =",
          "-Cb --cpu-mask-batch =", "-Crb --cpu-range-batch =", "--cpu-strict-batch =", "--prio-batch =",
          "--poll-batch =", "--numa = NUMA"}},
        {"each connection has a thread", {"--threads-http = THREADS_HTTP"}},
        {"the model's file is always mapped, and never locked",
         {"--mmap ! --no-mmap MMAP", "--mlock MLOCK", "-dio --direct-io ! -ndio --no-direct-io DIO"}},
        {"each device keeps weights in one layout", {"--repack ! -nr --no-repack REPACK", "--no-host NO_HOST"}},
        {"a layer's cache stays on its device", {"-kvo --kv-offload ! -nkvo --no-kv-offload KV_OFFLOAD"}},
        {"what no flag sets is always fitted to memory",
         {"-fit --fit FIT", "-fitt --fit-target = FIT_TARGET", "-fitc --fit-ctx = FIT_CTX"}},
        {"requests always share one paged KV cache",
         {"-kvu --kv-unified ! -no-kvu --no-kv-unified KV_UNIFIED", "-dt --defrag-thold = DEFRAG_THOLD",
          "-sps --slot-prompt-similarity ="}},
        {"prompts are cached by their prefixes, in the KV cache alone",
         {"-cram --cache-ram = CACHE_RAM", "--cache-reuse = CACHE_REUSE",
          "--slot-save-path =", "--cache-idle-slots ! --no-cache-idle-slots CACHE_IDLE_SLOTS",
          "-ctxcp --swa-checkpoints --ctx-checkpoints = CTX_CHECKPOINTS",
          "-cpent --checkpoint-every-n-tokens = CHECKPOINT_EVERY_NT"}},
        {"the context is never shifted", {"--keep ="}},
        {"batching is always continuous", {"-cb --cont-batching ! -nocb --no-cont-batching CONT_BATCHING"}},
        {"the model is always warmed up", {"--warmup ! --no-warmup"}},
        {"the model stays loaded", {"--sleep-idle-seconds ="}},
        {"sampling always runs where the logits are", {"-bs --backend-sampling BACKEND_SAMPLING"}},
        {"logits that are not finite always end their request", {"--check-tensors"}},
        {"timings are always kept", {"--perf ! --no-perf PERF"}},
        {"--log-format chooses the log's format",
         {"--log-colors", "--log-prefix ! --no-log-prefix LOG_PREFIX",
          "--log-timestamps ! --no-log-timestamps LOG_TIMESTAMPS"}},
        {"the port is never shared", {"--reuse-port REUSE_PORT"}},
    };
}

std::vector<Group> ignored_features() {
    return {
        {"the web page is built in, and has no settings or tools",
         {"--path = STATIC_PATH", "--webui-config = WEBUI_CONFIG", "--ui-config = UI_CONFIG",
          "--webui-config-file = WEBUI_CONFIG_FILE", "--ui-config-file = UI_CONFIG_FILE",
          "--webui-mcp-proxy ! --no-webui-mcp-proxy WEBUI_MCP_PROXY", "--ui-mcp-proxy ! --no-ui-mcp-proxy UI_MCP_PROXY",
          "--tools = TOOLS"}},
        {"/props can only be read", {"--props ENDPOINT_PROPS"}},
        {"one model is served",
         {"--models-max = MODELS_MAX", "--models-autoload ! --no-models-autoload MODELS_AUTOLOAD", "--tags = TAGS"}},
        {"no file is opened on a client's word", {"--media-path ="}},
        {"only text is written", {"--tts-use-guide-tokens"}},
        {"adapters cannot be turned on later", {"--lora-init-without-apply"}},
        {"it tunes a sampler that vkserve lacks",
         {"--xtc-threshold =", "--dry-base =", "--dry-allowed-length =", "--dry-penalty-last-n =",
          "--dry-sequence-breaker =", "--adaptive-decay =", "--dynatemp-exp =", "--mirostat-lr =", "--mirostat-ent ="}},
        {"a draft model has an f16 cache, is on one device, and shares the model's threads",
         {"-ctkd --cache-type-k-draft --spec-draft-type-k = SPEC_DRAFT_CACHE_TYPE_K",
          "-ctvd --cache-type-v-draft --spec-draft-type-v = SPEC_DRAFT_CACHE_TYPE_V",
          "-td --threads-draft -tbd --threads-batch-draft --spec-draft-threads-batch --spec-draft-threads =",
          "-Cd --cpu-mask-draft -Cbd --cpu-mask-batch-draft --spec-draft-cpu-mask-batch --spec-draft-cpu-mask =",
          "-Crd --cpu-range-draft --spec-draft-cpu-range =",
          "--cpu-strict-draft --cpu-strict-batch-draft --spec-draft-cpu-strict-batch --spec-draft-cpu-strict =",
          "--prio-draft --prio-batch-draft --spec-draft-prio-batch --spec-draft-prio =",
          "--poll-draft --poll-batch-draft --spec-draft-poll-batch --spec-draft-poll =",
          "-otd --override-tensor-draft --spec-draft-override-tensor =",
          "-cmoed --cpu-moe-draft --spec-draft-cpu-moe SPEC_DRAFT_CPU_MOE",
          "-ncmoed --n-cpu-moe-draft --spec-draft-ncmoe --spec-draft-n-cpu-moe = SPEC_DRAFT_N_CPU_MOE"}},
        {"llama-server has dropped it for the --spec-* flags",
         {"--draft --draft-n --draft-max = DRAFT_MAX", "--draft-n-min --draft-min = DRAFT_MIN",
          "--spec-ngram-size-n --spec-ngram-size-m --spec-ngram-min-hits ="}},
        {"drafts follow the request's own text, and their measured acceptance and cost",
         {"--spec-draft-n-min = SPEC_DRAFT_N_MIN", "--draft-p-split --spec-draft-p-split = SPEC_DRAFT_P_SPLIT",
          "--draft-p-min --spec-draft-p-min = SPEC_DRAFT_P_MIN", "--spec-ngram-mod-n-min =",
          "--spec-ngram-map-k-min-hits --spec-ngram-map-k4v-min-hits --spec-ngram-simple-min-hits =",
          "-lcs --lookup-cache-static =", "-lcd --lookup-cache-dynamic ="}},
    };
}

std::vector<Group> refused() {
    return {
        {"merge the vector into the model instead",
         {"--control-vector =", "--control-vector-scaled =", "--control-vector-layer-range ="}},
        {"positions are encoded as the model's file says",
         {"--rope-scaling = ROPE_SCALING_TYPE", "--rope-scale = ROPE_SCALE | 1",
          "--rope-freq-base = ROPE_FREQ_BASE | 0", "--rope-freq-scale = ROPE_FREQ_SCALE | 0 1",
          "--yarn-orig-ctx = YARN_ORIG_CTX | 0", "--yarn-ext-factor = YARN_EXT_FACTOR | -1",
          "--yarn-attn-factor = YARN_ATTN_FACTOR | -1", "--yarn-beta-slow = YARN_BETA_SLOW | -1",
          "--yarn-beta-fast = YARN_BETA_FAST | -1"}},
        {"change the metadata in the model's file instead", {"--override-kv ="}},
        {"an answer ends when the context is full", {"--context-shift ! --no-context-shift CONTEXT_SHIFT | off"}},
        {"the samplers are penalties, top-k, top-p, min-p and temperature, in that order",
         {("--samplers = | penalties;top_k;top_p;min_p;temperature "
           "penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature"),
          "--sampling-seq --sampler-seq = | ekpmt edskypmxt", "--top-nsigma --top-n-sigma = | -1 0",
          "--xtc-probability = | 0", "--typical --typical-p = | 1", "--dry-multiplier = | 0",
          "--adaptive-target = | -1", "--dynatemp-range = | 0", "--mirostat = | 0"}},
        {"give it in each request instead",
         {"-l --logit-bias =", "--grammar =", "--grammar-file =", "-j --json-schema =", "-jf --json-schema-file =",
          "--embd-normalize = | 2"}},
        {"templates are always Jinja", {"--jinja ! --no-jinja JINJA | on"}},
        {"answers are always parsed; --reasoning-format none leaves reasoning in the content",
         {"--skip-chat-parsing ! --no-skip-chat-parsing SKIP_CHAT_PARSING | off"}},
        {"reasoning ends without a message", {"--reasoning-budget-message = THINK_BUDGET_MESSAGE"}},
        {"control tokens are left out of answers", {"-sp --special | off"}},
        {"the prefix always comes before the suffix", {"--spm-infill | off"}},
        {"name a projector with --mmproj FILE, or let -hf REPO find it", {"-mmu --mmproj-url = MMPROJ_URL"}},
        {"only text is written",
         {"-mv --model-vocoder =", "-hfv -hfrv --hf-repo-v = HF_REPO_V", "-hffv --hf-file-v = HF_FILE_V"}},
        {"name one model, with -m PATH or -hf REPO",
         {"-mu --model-url = MODEL_URL", "-dr --docker-repo = DOCKER_REPO", "--models-dir = MODELS_DIR",
          "--models-preset = MODELS_PRESET", "--embd-gemma-default --gpt-oss-20b-default --gpt-oss-120b-default",
          "--fim-qwen-1.5b-default --fim-qwen-3b-default --fim-qwen-7b-default --fim-qwen-30b-default",
          "--fim-qwen-7b-spec --fim-qwen-14b-spec --vision-gemma-4b-default --vision-gemma-12b-default"}},
        {"leave that to a reverse proxy",
         {"--ssl-key-file = SSL_KEY_FILE", "--ssl-cert-file = SSL_CERT_FILE", "--api-prefix = API_PREFIX"}},
        {"it only prints something about llama.cpp", {"--license", "-cl --cache-list"}},
    };
}

Flag flag_of(std::string_view row) {
    Flag flag;
    std::string* names = &flag.names;
    for (const std::string_view word : split_trimmed(row.substr(0, row.find('|')), ' ')) {
        if (word == "!") {
            names = &flag.negations;
        } else if (word == "=") {
            flag.value = "VALUE";
        } else if (word.starts_with('-')) {
            names->append(word).append(" ");
        } else {
            flag.variable = fmt::format("LLAMA_ARG_{}", word);
        }
    }
    return flag;
}

std::vector<std::string_view> neutral_values(std::string_view row) {
    const size_t bar = row.find('|');
    return split_trimmed(bar == std::string_view::npos ? "" : row.substr(bar + 1), ' ');
}

bool means_the_same(const std::string& given, std::string_view neutral) {
    if (neutral == "on" || neutral == "off") return to_switch(given) == (neutral == "on");
    const std::optional<double> number = try_number<double>(given);
    return number ? number == try_number<double>(neutral) : given == neutral;
}

Reader refuse_unless(std::vector<std::string_view> neutral, const char* reason) {
    return [neutral = std::move(neutral), reason](const std::string& text) {
        const auto is_given = [&text](std::string_view value) { return means_the_same(text, value); };
        if (text.empty() || std::ranges::any_of(neutral, is_given)) return;
        if (neutral.empty()) fail("is not supported: {}", reason);
        fail("is not supported, as the only setting here is {}: {}", neutral.front(), reason);
    };
}

}  // namespace

Flags foreign_flags() {
    Flags flags;
    for (const auto& groups : {ignored_tuning(), ignored_features()}) {
        for (const auto& [reason, rows] : groups) {
            for (const char* row : rows) flags.emplace_back(flag_of(row)).notice = reason;
        }
    }
    for (const auto& [reason, rows] : refused()) {
        for (const char* row : rows) flags.emplace_back(flag_of(row)).read = refuse_unless(neutral_values(row), reason);
    }
    return flags;
}

}  // namespace vkserve::cli
