// Runs given tokens through a model and writes its logits, so that devices and other programs can be compared.

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "engine/base/error.h"
#include "engine/images/picture.h"
#include "engine/models/model.h"
#include "engine/runtime/load.h"

namespace vkserve {
namespace {

constexpr std::string_view kUsage =
    R"(usage: drive_logits -m MODEL -o FILE (--prompt IDS [--image FILE]... [--continuation IDS])...
    [--every-chunk] [--device NAME] [--device-profile NAME] [-fa on|off] [-ub N] [-ngl N] [-t N]
    [-ctk TYPE] [-ctv TYPE] [--deterministic] [-sm none|layer|row] [-ts N,N] [-mg I] [--op-offload-min-batch N]
    [--no-op-offload] [--cpu-moe] [--n-cpu-moe N] [--quantize q8_0|q4_0] [--lora FILE]... [--lora-scaled FILE:SCALE]...
    [--check-results] [--mmproj FILE --image-token ID [--image-min-tokens N] [--image-max-tokens N] [--embeddings FILE]]

IDS are token ids with commas between them. Each --prompt starts a sequence, and all of them share their steps.
A continuation is decoded one token at a time. FILE receives a row of raw f32 logits for the end of each prompt and
for each token of its continuation, sequence after sequence; --every-chunk adds the ends of the prompt's chunks.
Standard output has a line for each row: its sequence and the position of its token.

The tiles of a prompt's images take the places of its image tokens, in order. --embeddings receives their raw f32
[planes][tokens][width].)";

struct Sequence {
    std::vector<Token> tokens;
    uint32_t prompt_length = 0;
    uint32_t done = 0;
    std::vector<std::string> pictures;
    std::vector<PromptImage> images;
    std::vector<uint32_t> pages;
    std::vector<uint32_t> positions;  // of the rows of `logits`
    std::vector<float> logits;
};

struct Arguments {
    std::string model;
    std::string output;
    std::string embeddings;
    Token image_token = 0;
    std::vector<Sequence> sequences;
    bool every_chunk = false;
    runtime::LoadOptions load;
};

void append_ids(const std::string& list, std::vector<Token>& tokens) {
    std::istringstream stream(list);
    for (std::string id; std::getline(stream, id, ',');) tokens.push_back(std::stoi(id));
}

void set_split_option(runtime::LoadOptions& load, const std::string& flag, const std::string& value) {
    using enum runtime::SplitMode;
    const std::map<std::string, runtime::SplitMode> modes{{"none", kNone}, {"layer", kLayer}, {"row", kRow}};
    if (flag == "-sm" && modes.contains(value)) {
        load.split_mode = modes.at(value);
    } else if (flag == "-ts") {
        std::istringstream stream(value);
        for (std::string number; std::getline(stream, number, ',');) load.tensor_split.push_back(std::stof(number));
    } else if (flag == "-mg") {
        load.main_gpu = std::stoi(value);
    } else if (flag == "--op-offload-min-batch") {
        load.least_streamed_rows = std::stoul(value);
    } else {
        fail("unexpected: {} {}\n{}", flag, value, kUsage);
    }
}

void set_weight_option(runtime::LoadOptions& load, const std::string& flag, const std::string& value) {
    if (flag == "--quantize" && (value == "q8_0" || value == "q4_0")) {
        load.weights.quantize = value == "q8_0" ? &formats::q8_0 : &formats::q4_0;
    } else if (flag == "--lora") {
        load.weights.adapters.push_back({value});
    } else if (flag == "--lora-scaled") {
        const size_t colon = value.rfind(':');
        load.weights.adapters.push_back({value.substr(0, colon), std::stof(value.substr(colon + 1))});
    } else if (flag == "--n-cpu-moe") {
        for (size_t layer = 0; layer < std::stoul(value); ++layer) load.host_experts.set(layer);
    } else {
        set_split_option(load, flag, value);
    }
}

void set_image_option(Arguments& arguments, const std::string& flag, const std::string& value) {
    if (flag == "--mmproj") {
        arguments.load.weights.projector = value;
    } else if (flag == "--image-min-tokens") {
        arguments.load.weights.least_image_tokens = std::stoul(value);
    } else if (flag == "--image-max-tokens") {
        arguments.load.weights.most_image_tokens = std::stoul(value);
    } else if (flag == "--image-token") {
        arguments.image_token = std::stoi(value);
    } else if (flag == "--image" && !arguments.sequences.empty()) {
        arguments.sequences.back().pictures.push_back(value);
    } else if (flag == "--embeddings") {
        arguments.embeddings = value;
    } else {
        set_weight_option(arguments.load, flag, value);
    }
}

void set_option(Arguments& arguments, const std::string& flag, const std::string& value) {
    if (flag == "-m") {
        arguments.model = value;
    } else if (flag == "-o") {
        arguments.output = value;
    } else if (flag == "--prompt") {
        Sequence& sequence = arguments.sequences.emplace_back();
        append_ids(value, sequence.tokens);
        sequence.prompt_length = sequence.tokens.size();
    } else if (flag == "--continuation" && !arguments.sequences.empty()) {
        append_ids(value, arguments.sequences.back().tokens);
    } else if (flag == "--device") {
        arguments.load.device = value;
    } else if (flag == "--device-profile") {
        arguments.load.device_profile = value;
    } else if (flag == "-fa" && (value == "on" || value == "off")) {
        arguments.load.flash_attention = value == "on";
    } else if (flag == "-ctk") {
        arguments.load.cache_types.keys = ops::parse_cache_type(value);
    } else if (flag == "-ctv") {
        arguments.load.cache_types.values = ops::parse_cache_type(value);
    } else if (flag == "-ub") {
        arguments.load.micro_batch = std::stoul(value);
    } else if (flag == "-ngl") {
        arguments.load.gpu_layers = std::stoi(value);
    } else if (flag == "-t") {
        arguments.load.threads = std::stoul(value);
    } else {
        set_image_option(arguments, flag, value);
    }
}

Arguments parse(const std::vector<std::string>& words) {
    Arguments arguments;
    for (size_t i = 0; i < words.size(); ++i) {
        if (words[i] == "--every-chunk") {
            arguments.every_chunk = true;
        } else if (words[i] == "--no-op-offload") {
            arguments.load.streams_weights = false;
        } else if (words[i] == "--no-mmproj-offload") {
            arguments.load.offloads_projector = false;
        } else if (words[i] == "--cpu-moe") {
            arguments.load.host_experts.set();
        } else if (words[i] == "--check-results") {
            arguments.load.check_results = true;
        } else if (words[i] == "--deterministic") {
            arguments.load.deterministic = true;
        } else {
            if (i + 1 == words.size()) fail("{}", kUsage);
            set_option(arguments, words[i], words[i + 1]);
            ++i;
        }
    }
    if (arguments.model.empty() || arguments.output.empty() || arguments.sequences.empty()) fail("{}", kUsage);
    return arguments;
}

/// Deals the pages out in turn and backwards, so that a kernel that ignores the page lists goes wrong.
uint32_t deal_pages(std::vector<Sequence>& sequences) {
    uint32_t dealt = 0;
    for (bool more = true; more;) {
        more = false;
        for (Sequence& sequence : sequences) {
            if (sequence.pages.size() * kPageTokens >= sequence.tokens.size()) continue;
            sequence.pages.insert(sequence.pages.begin(), dealt++);
            more = true;
        }
    }
    return dealt;
}

void place_images(Sequence& sequence, const images::Recipe& recipe, Token image_token) {
    auto next = sequence.tokens.begin();
    const auto end = next + sequence.prompt_length;
    for (const std::string& path : sequence.pictures) {
        std::ifstream file(path, std::ios::binary);
        for (const SharedTile& tile : images::make_tiles(std::string(std::istreambuf_iterator(file), {}), recipe)) {
            next = std::find(next, end, image_token);
            if (std::search_n(next, end, tile->tokens(), image_token) != next || next == end) {
                fail("the prompt has no place for a tile of {} tokens of {}", tile->tokens(), path);
            }
            sequence.images.push_back({static_cast<uint32_t>(next - sequence.tokens.begin()), tile});
            next += tile->tokens();
        }
    }
    if (std::find(next, end, image_token) != end) fail("the prompt has more image tokens than its images");
}

/// In the shortest steps, and in batches that span sequences.
void encode_images(Arguments& arguments, ImageEncoder& encoder) {
    std::vector<PromptImage*> images;
    std::vector<SharedTile> wanted;
    for (Sequence& sequence : arguments.sequences) {
        for (PromptImage& image : sequence.images) {
            encoder.check(*image.tile);
            images.push_back(&image);
            wanted.push_back(image.tile);
        }
    }
    std::ofstream file(arguments.embeddings, std::ios::binary);
    for (size_t done = 0; done < images.size();) {
        for (const SharedEmbedding& embedding : encoder.step(std::span(wanted).subspan(done), {})) {
            images[done++]->embedding = embedding;
            for (const std::vector<float>& plane : embedding->planes) {
                file.write(reinterpret_cast<const char*>(plane.data()), plane.size() * sizeof(float));
            }
        }
    }
}

/// The next chunk of every sequence that has one, with a row kept back for each of those that come later.
std::vector<Chunk> next_step(Arguments& arguments, const Runner::Limits& limits) {
    uint32_t room = limits.step_tokens;
    static const Sampling greedy{.temperature = 0};
    std::vector<Chunk> step;
    const uint32_t count = arguments.sequences.size();
    for (uint32_t slot = 0; slot < count; ++slot) {
        Sequence& sequence = arguments.sequences[slot];
        if (sequence.done == sequence.tokens.size()) continue;
        const bool decoding = sequence.done >= sequence.prompt_length;
        const uint32_t kept_back = count - 1 - slot;
        uint32_t rows = decoding ? 1 : std::min(sequence.prompt_length - sequence.done, room - kept_back);
        for (const PromptImage& image : limits.whole_images ? sequence.images : std::vector<PromptImage>()) {
            if (image.end() <= sequence.done || image.position >= sequence.done + rows) continue;
            if (image.end() > sequence.done + rows) rows = image.position - sequence.done;
        }
        if (rows == 0) continue;
        const bool wanted = arguments.every_chunk || sequence.done + rows >= sequence.prompt_length;
        step.push_back(with_own_memory(slot, {.slot = slot,
                                              .position = sequence.done,
                                              .tokens = std::span(sequence.tokens).subspan(sequence.done, rows),
                                              .pages = sequence.pages,
                                              .sampling = wanted ? &greedy : nullptr,
                                              .images = sequence.images}));
        sequence.done += rows;
        room -= rows;
    }
    return step;
}

void run(Arguments arguments) {
    const auto model = models::open_model(arguments.model, arguments.load.weights);
    arguments.load.full_windows = true;
    arguments.load.context = deal_pages(arguments.sequences) * kPageTokens;
    arguments.load.sequences = arguments.sequences.size();
    const auto runner = runtime::make_runner(model, arguments.load);
    if (model->image_recipe) {
        for (Sequence& sequence : arguments.sequences)
            place_images(sequence, *model->image_recipe, arguments.image_token);
        encode_images(arguments, *runner->image_encoder());
    }

    for (std::vector<Chunk> step; !(step = next_step(arguments, runner->limits())).empty();) {
        runner->submit(step);
        runner->collect();
        const std::vector<float> logits = runner->read_logits();
        auto row = logits.begin();
        for (const Chunk& chunk : step) {
            if (chunk.sampling == nullptr) continue;
            Sequence& sequence = arguments.sequences[chunk.slot];
            sequence.positions.push_back(sequence.done - 1);
            sequence.logits.insert(sequence.logits.end(), row, row + model->hyper.vocabulary);
            row += model->hyper.vocabulary;
        }
    }

    std::ofstream file(arguments.output, std::ios::binary);
    for (size_t slot = 0; slot < arguments.sequences.size(); ++slot) {
        const Sequence& sequence = arguments.sequences[slot];
        file.write(reinterpret_cast<const char*>(sequence.logits.data()), sequence.logits.size() * sizeof(float));
        for (const uint32_t position : sequence.positions) fmt::print("{} {}\n", slot, position);
    }
    if (!file.flush()) fail("cannot write {}", arguments.output);
}

}  // namespace
}  // namespace vkserve

int main(int argc, char** argv) {
    spdlog::set_default_logger(spdlog::stderr_logger_mt("logits"));
    try {
        vkserve::run(vkserve::parse({argv + 1, argv + argc}));
    } catch (const std::exception& error) {
        fmt::print(stderr, "error: {}\n", error.what());
        return 1;
    }
}
