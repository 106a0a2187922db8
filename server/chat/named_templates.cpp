#include "server/chat/named_templates.h"

#include <algorithm>
#include <array>

namespace vkserve {
namespace {

struct NamedTemplate {
    std::string_view name;
    std::string_view source;
};

// None writes a leading BOS, which the tokenizer adds if the model takes one. None knows tools, and some have no system
// role: Dialect makes up for both.
constexpr std::string_view kLlama2 = R"({% for m in messages %}
{% if m.role == 'assistant' %}{{ m.content + eos_token }}{% continue %}{% endif %}
{% if loop.first or loop.previtem.role == 'assistant' %}{{ '[INST] ' }}{% endif %}
{{ '<<SYS>>\n' + m.content + '\n<</SYS>>\n\n' if m.role == 'system' else m.content + ' [/INST]' }}{% endfor %})";

constexpr std::array<NamedTemplate, 16> kTemplates{{
    {"chatml", R"({% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}{% endfor %}
{{ '<|im_start|>assistant\n' if add_generation_prompt }})"},

    {"command-r", R"({% set speakers = {'system': 'SYSTEM', 'user': 'USER', 'assistant': 'CHATBOT'} %}
{% for m in messages %}
{{ '<|START_OF_TURN_TOKEN|><|' + speakers[m.role] + '_TOKEN|>' + m.content | trim + '<|END_OF_TURN_TOKEN|>' -}}
{% endfor %}{{ '<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>' if add_generation_prompt }})"},

    {"deepseek3", R"({% for m in messages %}
{% if m.role == 'system' %}{{ m.content + '\n\n' }}{% endif %}
{% if m.role == 'user' %}{{ '<｜User｜>' + m.content }}{% endif %}
{% if m.role == 'assistant' %}{{ '<｜Assistant｜>' + m.content + '<｜end▁of▁sentence｜>' }}{% endif %}
{% endfor %}{{ '<｜Assistant｜>' if add_generation_prompt }})"},

    {"gemma", R"({% for m in messages if m.role != 'system' %}
{{ '<start_of_turn>' + ('model' if m.role == 'assistant' else 'user') + '\n' + m.content | trim + '<end_of_turn>\n' -}}
{% endfor %}{{ '<start_of_turn>model\n' if add_generation_prompt }})"},

    {"granite", R"({% for m in messages %}
{{ '<|start_of_role|>' + m.role + '<|end_of_role|>' + m.content + '<|end_of_text|>\n' -}}
{% endfor %}{{ '<|start_of_role|>assistant<|end_of_role|>' if add_generation_prompt }})"},

    {"llama2", kLlama2},
    {"llama2-sys", kLlama2},

    {"llama3", R"({% for m in messages %}
{{ '<|start_header_id|>' + m.role + '<|end_header_id|>\n\n' + m.content | trim + '<|eot_id|>' -}}
{% endfor %}{{ '<|start_header_id|>assistant<|end_header_id|>\n\n' if add_generation_prompt }})"},

    {"mistral-v3", R"({% for m in messages if m.role != 'system' %}
{{ ' ' + m.content | trim + eos_token if m.role == 'assistant' else '[INST] ' + m.content + '[/INST]' }}{% endfor %})"},

    {"mistral-v3-tekken", R"({% for m in messages if m.role != 'system' %}
{{ m.content + eos_token if m.role == 'assistant' else '[INST]' + m.content + '[/INST]' }}{% endfor %})"},

    {"mistral-v7", R"({% for m in messages %}
{% if m.role == 'system' %}{{ '[SYSTEM_PROMPT] ' + m.content + '[/SYSTEM_PROMPT]' }}{% endif %}
{% if m.role == 'user' %}{{ '[INST] ' + m.content + '[/INST]' }}{% endif %}
{% if m.role == 'assistant' %}{{ ' ' + m.content + eos_token }}{% endif %}
{% endfor %})"},

    {"mistral-v7-tekken", R"({% for m in messages %}
{% if m.role == 'system' %}{{ '[SYSTEM_PROMPT]' + m.content + '[/SYSTEM_PROMPT]' }}{% endif %}
{% if m.role == 'user' %}{{ '[INST]' + m.content + '[/INST]' }}{% endif %}
{% if m.role == 'assistant' %}{{ m.content + eos_token }}{% endif %}
{% endfor %})"},

    {"phi3", R"({% for m in messages %}{{ '<|' + m.role + '|>\n' + m.content + '<|end|>\n' }}{% endfor %}
{{ '<|assistant|>\n' if add_generation_prompt }})"},

    {"phi4",
     R"({% for m in messages %}{{ '<|im_start|>' + m.role + '<|im_sep|>' + m.content + '<|im_end|>' }}{% endfor %}
{{ '<|im_start|>assistant<|im_sep|>' if add_generation_prompt }})"},

    {"vicuna", R"({% for m in messages %}
{% if m.role == 'system' %}{{ m.content + '\n\n' }}{% endif %}
{% if m.role == 'user' %}{{ 'USER: ' + m.content + '\n' }}{% endif %}
{% if m.role == 'assistant' %}{{ 'ASSISTANT: ' + m.content + eos_token + '\n' }}{% endif %}
{% endfor %}{{ 'ASSISTANT:' if add_generation_prompt }})"},

    {"zephyr", R"({% for m in messages %}{{ '<|' + m.role + '|>\n' + m.content + eos_token + '\n' }}{% endfor %}
{{ '<|assistant|>\n' if add_generation_prompt }})"},
}};

}  // namespace

std::optional<std::string_view> named_template(std::string_view name) {
    const auto* found = std::ranges::find(kTemplates, name, &NamedTemplate::name);
    return found == kTemplates.end() ? std::nullopt : std::optional(found->source);
}

std::vector<std::string_view> template_names() {
    std::vector<std::string_view> names(kTemplates.size());
    std::ranges::transform(kTemplates, names.begin(), &NamedTemplate::name);
    return names;
}

}  // namespace vkserve
