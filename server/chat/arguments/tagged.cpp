#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "engine/base/error.h"
#include "engine/grammar/schema.h"
#include "server/chat/arguments/arguments.h"
#include "server/chat/arguments/variants.h"

namespace vkserve::chat {
namespace {

using grammar::Builder;
using grammar::Node;

constexpr size_t kLongestWord = 5;  // "false"
constexpr uint32_t kMaxFreeKeyLength = 256;

/// Decides between a string and another value, by the text and the variants of its schema.
class Typer {
public:
    Typer() = default;
    explicit Typer(std::vector<const Variant*> variants) : variants_(std::move(variants)) {}

    [[nodiscard]] bool takes(std::string_view type) const {
        return variants_.empty() || std::ranges::count(variants_, type, &Variant::type) > 0;
    }

    /// Whether a value that begins so is a string, however it goes on.
    [[nodiscard]] bool must_be_string(std::string_view start) const {
        if (start.empty()) return false;
        if (takes("string") && kWhiteSpace.find(start.front()) != std::string_view::npos) return true;
        if (start.front() == '{') return !takes("object");
        if (start.front() == '[') return !takes("array");
        if (std::string_view("-0123456789").find(start.front()) != std::string_view::npos) {
            return !takes("number") && !takes("integer");
        }
        return start.size() > kLongestWord || (!takes("boolean") && !takes("null"));
    }

    [[nodiscard]] bool is_other_than_string(std::string_view text) const {
        if (must_be_string(text)) return false;
        try {
            const Json value = parse_json(json_word(text), "a value");
            if (value.is_structured() || value.is_number_integer()) return true;
            if (value.is_number()) return takes("number") || !takes("string");
            if (value.is_string()) return false;
            return variants_.empty() ||
                   std::ranges::any_of(variants_, [&](const Variant* variant) { return variant->takes_word(value); });
        } catch (const Error&) {
            return false;
        }
    }

private:
    std::vector<const Variant*> variants_;  // none: any value
};

class TaggedReader final : public ArgumentReader {
public:
    TaggedReader(const ArgumentTags& tags, const Json& parameters)
        : tags_(tags),
          properties_(member(root_schema(parameters), "properties", Json::value_t::object)),
          others_(member(root_schema(parameters), "additionalProperties", Json::value_t::object)),
          variants_(parameters),
          value_ends_{tags.value_padding + tags.value_closing, tags.value_closing} {}

    bool read(Pending& input, std::string& json) override {
        while (state_ != nullptr && (this->*state_)(input, json)) continue;
        return state_ == nullptr;
    }

private:
    using State = bool (TaggedReader::*)(Pending&, std::string&);

    bool go(State next) {
        state_ = next;
        return true;
    }

    bool before_key(Pending& input, std::string& json) {
        input.skip_space();
        const Match match = match_exactly(input.view(), tags_.key_opening);
        if (match.open) {
            if (input.ended()) input.take(input.view().size());
            return false;
        }
        if (!match.size) {
            json += has_keys_ ? "}" : "{}";
            return go(nullptr);
        }
        input.take(*match.size);
        json += std::exchange(has_keys_, true) ? ",\"" : "{\"";
        text_.clear();
        return go(&TaggedReader::in_key);
    }

    bool in_key(Pending& input, std::string& json) {
        const auto [text, marker_size] = input.take_until(tags_.key_closing);
        text_ += text;
        append_escaped(json, text);
        if (marker_size == 0) return false;
        input.take(marker_size);
        json += "\":";
        const bool known = properties_ != nullptr && properties_->contains(text_);
        const Json* schema = known ? &properties_->at(text_) : others_;
        typer_ = schema != nullptr ? Typer(variants_.of(*schema)) : Typer();
        text_.clear();
        return go(&TaggedReader::before_value);
    }

    bool before_value(Pending& input, std::string& /*json*/) {
        const Match match = match_phrase(input.view(), tags_.value_opening);
        if (input.empty() || input.must_wait(match)) return false;
        input.take(match.size.value_or(0));
        return go(&TaggedReader::at_value);
    }

    bool at_value(Pending& input, std::string& /*json*/) {
        if (input.empty()) return false;
        const char first = input.view().front();
        copier_ = {};
        const bool structured = !typer_.takes("string") && (first == '{' || first == '[');
        return go(structured ? &TaggedReader::in_structure : &TaggedReader::in_undecided);
    }

    bool in_structure(Pending& input, std::string& json) {
        return copier_.read(input, json) && go(&TaggedReader::after_value);
    }

    bool in_undecided(Pending& input, std::string& json) {
        const auto [text, marker_size] = input.take_until(value_ends_);
        text_ += text;
        const bool whole = marker_size > 0 || input.ended();
        if (whole && typer_.is_other_than_string(text_)) {
            json += json_word(text_);
            return go(&TaggedReader::after_value);
        }
        if (!whole && !typer_.must_be_string(text_)) return false;
        json += '"';
        append_escaped(json, text_);
        return go(&TaggedReader::in_string);
    }

    bool in_string(Pending& input, std::string& json) {
        const auto [text, marker_size] = input.take_until(value_ends_);
        append_escaped(json, text);
        if (marker_size == 0) return false;
        json += '"';
        return go(&TaggedReader::after_value);
    }

    bool after_value(Pending& input, std::string& /*json*/) {
        input.skip_space();
        const Match match = match_exactly(input.view(), tags_.value_closing);
        if (input.must_wait(match)) return false;
        input.take(match.size.value_or(match.open ? input.view().size() : 0));
        return go(&TaggedReader::before_key);
    }

    const ArgumentTags& tags_;
    const Json* properties_;
    const Json* others_;
    Variants variants_;
    std::vector<std::string> value_ends_;
    State state_ = &TaggedReader::before_key;
    bool has_keys_ = false;
    std::string text_;  // the key, or as much of the value as leaves its type open
    Typer typer_;
    JsonCopier copier_;
};

/// Writes the grammar of one tool's arguments.
struct TaggedGrammar {
    Builder& builder;
    const Markers& markers;
    const ArgumentTags& tags;
    const Json& parameters;
    std::vector<std::string>& loosened;
    Variants variants{parameters};
    std::map<const Variant*, Node> variant_nodes;
    std::optional<Node> text_node;

    Node arguments() {
        const Json& object = root_schema(parameters);
        for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
            if (object.contains(keyword)) loosened.push_back(fmt::format("'{}' over all the arguments", keyword));
        }
        std::set<std::string> required;
        if (const Json* names = member(object, "required", Json::value_t::array)) {
            for (const Json& name : *names) {
                if (name.is_string()) required.insert(name.get<std::string>());
            }
        }
        std::vector<Node> parts;
        if (const Json* properties = member(object, "properties", Json::value_t::object)) {
            for (const auto& [name, schema] : properties->items()) {
                if (schema == false) continue;
                const Node node = argument(builder.literal(name), value(schema));
                parts.push_back(required.erase(name) > 0 ? node : builder.optional(node));
            }
        }
        for (const std::string& name : required) parts.push_back(argument(builder.literal(name), any_text()));
        const auto others = object.find("additionalProperties");
        if (parts.empty() && (others == object.end() || *others != false)) {
            const Node key = builder.repeat(builder.character({{' ', ';'}, {'?', 0xD7FF}}), 1, kMaxFreeKeyLength);
            parts.push_back(builder.repeat(argument(key, others == object.end() ? any_text() : value(*others)), 0));
        }
        return builder.sequence(parts);
    }

    Node argument(Node key, Node padded_value) {
        return builder.sequence({markers.exactly(builder, tags.key_opening), key,
                                 markers.exactly(builder, tags.key_closing),
                                 markers.phrase(builder, tags.value_opening), padded_value,
                                 markers.phrase(builder, {tags.value_closing + "\n"})});
    }

    /// This needs no padding after it, since the padding is text too.
    Node any_text() {
        if (!text_node) text_node = builder.text_without(plain_markers({tags.value_closing}));
        return *text_node;
    }

    Node value(const Json& schema) {
        const std::vector<const Variant*> choices = variants.of(schema);
        if (choices.empty() && (schema.contains("$ref") || schema.contains("allOf") || schema.contains("not"))) {
            loosened.emplace_back("a parameter whose schema tells no type");
        }
        if (choices.empty() || (choices.size() == 1 && is_any_string(*choices[0]))) return any_text();
        std::vector<Node> alternatives;
        for (const Variant* variant : choices) {
            const auto [entry, is_new] = variant_nodes.try_emplace(variant);
            if (is_new) entry->second = spelling(*variant);
            alternatives.push_back(entry->second);
        }
        return builder.sequence({builder.choice(alternatives), markers.exactly(builder, tags.value_padding)});
    }

    Node spelling(const Variant& variant) {
        grammar::SchemaOptions options{.document = &parameters, .loosened = &loosened};
        if (variant.type == "string") {
            const Node nothing = builder.sequence({});
            options.notation.strings = {nothing, nothing, plain_markers({tags.value_closing})};
        }
        std::vector<Node> ways{grammar::add_schema(builder, variant.schema, options)};
        for (const char* word : {"True", "False", "None"}) {
            if (variant.takes_word(parse_json(json_word(word), word))) ways.push_back(builder.literal(word));
        }
        return builder.choice(ways);
    }

    static bool is_any_string(const Variant& variant) {
        const size_t notes =
            variant.schema.count("description") + variant.schema.count("title") + variant.schema.count("default");
        return variant.type == "string" && variant.schema.contains("type") && variant.schema.size() == notes + 1;
    }
};

class TaggedStyle final : public ArgumentStyle {
public:
    explicit TaggedStyle(ArgumentTags tags) : tags_(std::move(tags)) {}

    Node add_grammar(Builder& builder, const Markers& markers, const Json& parameters,
                     std::vector<std::string>& loosened) const override {
        return TaggedGrammar{builder, markers, tags_, parameters, loosened}.arguments();
    }

    [[nodiscard]] std::unique_ptr<ArgumentReader> reader(const Json& parameters) const override {
        return std::make_unique<TaggedReader>(tags_, parameters);
    }

private:
    ArgumentTags tags_;
};

}  // namespace

std::shared_ptr<const ArgumentStyle> tagged_arguments(ArgumentTags tags) {
    return std::make_shared<TaggedStyle>(std::move(tags));
}

}  // namespace vkserve::chat
