// What Python's Jinja cannot vouch for: origins, limits, messages, and how conversations are adapted.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <array>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "engine/base/utf8.h"
#include "server/chat/chat_template.h"
#include "server/chat/jinja/json_values.h"
#include "server/chat/jinja/template.h"

namespace vkserve {
namespace {

using testing::HasSubstr;

/// The text with «» around what came from the request.
std::string show(std::string text, const std::vector<ByteRange>& ranges) {
    for (size_t i = ranges.size(); i-- > 0;) text.insert(ranges[i].end, "»").insert(ranges[i].begin, "«");
    return text;
}

ChatPrompt render_or_throw(const std::string& source, const std::string& variables) {
    const jinja::Template parsed(source);
    jinja::Heap heap;
    const jinja::Text text =
        parsed.render(jinja::from_json_text(jinja::Text(variables, jinja::Origin::kRequest)).dict());
    return {std::string(text.view()), text.request_ranges()};
}

/// The marked text, or the error.
std::string render(const std::string& source) {
    try {
        const auto [text, ranges, pictures] =
            render_or_throw(source, R"({"x": "aß", "line": "a\n<b", "d": {"k": ["v", 1]}})");
        return show(text, ranges);
    } catch (const Error& error) {
        return error.what();
    }
}

std::string repeated(const std::string& text, size_t count) {
    std::string result;
    while (count-- > 0) result += text;
    return result;
}

TEST(Jinja, KeepsTheOriginOfEachByte) {
    const std::pair<const char*, const char*> cases[] = {
        {"'<' + x + '>' ~ x", "<«aß»>«aß»"},
        {"(x ~ '-') * 2", "«aß»-«aß»-"},
        {"('12' ~ x)[1:3]", "2«a»"},
        {"('1' ~ x)[::-1]", "«ßa»1"},
        {"('b' ~ x) | upper", "B«ASS»"},
        {"(x ~ 'B c') | title", "«Aß»b C"},
        {"(x ~ 'B') | capitalize", "«Aß»b"},
        {"(' 1' ~ x ~ ' ') | trim", "1«aß»"},
        {"x | replace('a', '1')", "1«ß»"},
        {"'121' | replace('2', x)", "1«aß»1"},
        {"('1,' ~ x).split(',') | reverse | join('+')", "«aß»+1"},
        {"x.partition('a') | join('|')", "|«a»|«ß»"},
        {"x.join('12')", "1«aß»2"},
        {"line | indent(1)", "«a»\n «<b»"},
        {"('<' ~ line) | e", "&lt;«a\n&lt;b»"},
        {"x.center(4, '*')", "*«aß»*"},
        {"'%s|%4s|%r' % (x, x, x)", "«aß»|  «aß»|'«aß»'"},
        {"'{}|{:>3}'.format(x, x)", "«aß»| «aß»"},
        {"(x ~ '{}').format(1)", "«aß»1"},
        {"d", "{'«k»': ['«v»', 1]}"},
        {"d | first", "«k»"},
        {"[d, line, 'own'] | tojson", R"([{"«k»": ["«v»", 1]}, "«a\n<b»", "own"])"},
        {"x | tojson(ensure_ascii=true)", R"("«a\u00df»")"},
        {"(d | tojson | from_json).k[0]", "«v»"},
        {"{'aß': 'own'}[x]", "own"},
        {"'\\d' ~ x", "\\d«aß»"},
        {"strftime_now(x)", "«aß»"},
    };
    for (const auto& [expression, marked] : cases) EXPECT_EQ(render(std::string("{{ ") + expression + " }}"), marked);
    EXPECT_EQ(render("{% macro m(a) %}<{{ a }}>{% endmacro %}{% set y | upper %}{{ m(x) }}{% endset %}{{ y }}"),
              "<«ASS»>");
}

TEST(Jinja, ErrorsNameTheLineAndTheCause) {
    EXPECT_EQ(render("a\r\n{# \n #}{{ 1 + }}"), "line 3: expected an expression, not '}}'");
    EXPECT_EQ(render("{% if x %}\n\n{{ 1 }}"), "line 3: expected 'endif', not the end of the template");
    EXPECT_EQ(render("{% macro m() %}\n{{ d.absent.y }}{% endmacro %}\n{{ m() }}"), "line 2: 'absent' is undefined");
    EXPECT_EQ(render("{% macro m() %}{% endmacro %}\n{{ m() + 1 }}"), "line 2: cannot add str and int");
    EXPECT_EQ(render("\n{{ x | nonsense }}"), "line 2: there is no filter named 'nonsense'");
    EXPECT_EQ(render("\n\xFF"), "line 2: the template is not valid UTF-8");
    EXPECT_EQ(render("{{ raise_exception('No ' ~ x) }}"), "No aß");
}

TEST(Jinja, RefusesSyntaxThatIsTooLarge) {
    for (const char* opening : {"(", "[", "-", "not ", "f(", "x[", "1 if 1 else ", "x is eq ["}) {
        EXPECT_THAT(render("{{ " + repeated(opening, 5000) + " }}"), HasSubstr("nested more than 100")) << opening;
    }
    EXPECT_THAT(render("{{ " + repeated("{1:", 5000) + repeated("}", 5002)), HasSubstr("nested more than 100"));
    EXPECT_THAT(render(repeated("{% if 1 %}", 5000)), HasSubstr("nested more than 100"));
    EXPECT_THAT(render("{% set " + repeated("(", 5000) + " %}"), HasSubstr("nested more than 100"));
    for (const char* link : {"+1", ".a", "|trim", "()", " or 1", " if 1"}) {
        EXPECT_THAT(render("{{ x" + repeated(link, 5000) + " }}"), HasSubstr("chains more than 500")) << link;
    }
    EXPECT_THAT(render(std::string(jinja::kMaxSourceBytes + 1, 'a')), HasSubstr("over 1 MiB"));
}

/// Sets s.v to `start`, then `count` times to `step`, and prints `result`.
std::string accumulate(const std::string& start, int count, const std::string& step, const std::string& result) {
    return render("{% set s = namespace(v=" + start + ") %}{% for i in range(" + std::to_string(count) +
                  ") %}{% set s.v = " + step + " %}{% endfor %}{{ " + result + " }}");
}

TEST(Jinja, StopsAtItsLimits) {
    const auto too_deep = HasSubstr("nested more than 1200");
    EXPECT_THAT(render("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"), too_deep);
    EXPECT_THAT(render("{% for i in [1] recursive %}{{ loop([1]) }}{% endfor %}"), too_deep);
    for (const char* use : {"s.v", "s.v | tojson", "s.v == s.v[0]", "s.v < s.v[0]"}) {
        EXPECT_THAT(accumulate("[]", 100000, "[s.v]", use), too_deep) << use;
        EXPECT_THAT(accumulate("[]", 1, "s.v.append(s.v) or s.v", use), too_deep) << use;
    }
    EXPECT_THAT(accumulate("'a' * 1000000", 1000, "s.v if s.v | length", "1"), HasSubstr("more than 100000000 steps"));
    EXPECT_THAT(accumulate("'a'", 40, "s.v + s.v", "1"), HasSubstr("longer than 32 MiB"));
    EXPECT_THAT(accumulate("[1]", 40, "s.v + s.v", "1"), HasSubstr("more than 1048576 items"));
    EXPECT_THAT(accumulate("'a' * 1000000", 1000, "'b' + s.v", "1"), HasSubstr("more than 512 MiB"));
    EXPECT_THAT(render("{{ 'ab' * 2 ** 62 }}"), HasSubstr("longer than 32 MiB"));
    EXPECT_THAT(render("{% set a = 'a' * 9999 %}{% for i in range(9999) %}{{ a }}{% endfor %}"), HasSubstr("32 MiB"));
    EXPECT_THAT(render("{{ range(10 ** 15) }}"), HasSubstr("more than 1048576 items"));
    EXPECT_THAT(render("{{ dict(*range(5000)) }}"), HasSubstr("more than 1000 arguments"));
    for (const char* sum : {"2 ** 63", "2 ** 62 + 2 ** 62", "-(2 ** 62) * 2 // -1", "1e30 | int"}) {
        EXPECT_THAT(render(std::string("{{ ") + sum + " }}"), HasSubstr("does not fit")) << sum;
    }
}

TEST(Jinja, GrowingAValueInALoopStaysWithinTheLimits) {
    EXPECT_EQ(accumulate("''", 200000, "s.v + x + ',' ~ 'abc'", "s.v | length"), "1200000");
    EXPECT_EQ(accumulate("[]", 200000, "s.v + [i]", "s.v | length"), "200000");
    EXPECT_EQ(accumulate("range(200000)", 199999, "s.v[1:]", "s.v"), "[199999]");
    EXPECT_EQ(accumulate("0", 10000, "s.v + range(i) | length + range(i, 0, -1) | length", "s.v"), "99990000");
    EXPECT_EQ(accumulate("{}", 50000, "s.v.update({i | string: i}) or s.v", "s.v['777']"), "777");
}

// Only the request holds a digit of another script, and only the template holds a section sign; no operation makes
// either from anything else.
TEST(Jinja, AMutatedTemplateFailsCleanlyOrKeepsOrigins) {
    const std::vector<std::string> seed{
        "{%", "macro", "m",      "(",  "a",        ",",      "b",  "=",   "'§'", ")",    "%}", "{{",    "a",
        "~",  "b",     "}}",     "{%", "endmacro", "%}",     "{%", "for", "k",   ",",    "v",  "in",    "d",
        "|",  "items", "if",     "k",  "-%}",      "{{",     "m",  "(",   "k",   ")",    "|",  "upper", "+",
        "v",  "|",     "tojson", "}}", "{%",       "endfor", "%}", "{%",  "set", "y",    "=",  "(",     "x",
        "+",  "' §'",  ")",      ".",  "split",    "(",      ")",  "%}",  "{{",  "y",    "[",  "::",    "-1",
        "]",  "|",     "join",   "(",  "'§%s'",    "%",      "x",  ")",   "|",   "trim", "}}"};
    const std::vector<std::string> extras{"x",
                                          "d",
                                          "y",
                                          "0",
                                          "3",
                                          "*",
                                          "loop",
                                          "none",
                                          "[1:]",
                                          "[0]",
                                          "|list",
                                          "|first",
                                          "|last",
                                          "|sort",
                                          "|string",
                                          "|e",
                                          "|title",
                                          "|reverse",
                                          "|indent",
                                          "|center",
                                          "|unique",
                                          "|batch(2)",
                                          "|replace(x,'§')",
                                          "|replace('',x)",
                                          "|max",
                                          "|map('trim')",
                                          "|truncate(4)",
                                          ".format(x)",
                                          ".rsplit('§')",
                                          ".pop()",
                                          ".strip(x)",
                                          ".zfill(9)",
                                          "'",
                                          "\\",
                                          "{#"};
    std::mt19937 random(1);
    size_t rendered = 0;
    for (int round = 0; round < 12000; ++round) {
        std::vector<std::string> words = seed;
        for (size_t edits = 1 + random() % 2; edits > 0; --edits) {
            std::string& word = words[random() % words.size()];
            const std::string& other =
                random() % 4 == 0 ? seed[random() % seed.size()] : extras[random() % extras.size()];
            const std::string longer = fmt::format("{} {}", word, other);
            word = std::array{longer, longer, other, std::string()}[random() % 4];
        }
        std::string source;
        for (const std::string& word : words) source += word + " ";
        ChatPrompt prompt;
        try {
            prompt = render_or_throw(source, R"({"x": "٣ a٣", "d": {"٣": ["٣\n", 1.5], "b": null}})");
        } catch (const Error& error) {
            ASSERT_THAT(error.what(), testing::StartsWith("line 1: ")) << source;
            continue;
        }
        ++rendered;
        ASSERT_EQ(valid_utf8_prefix(prompt.text), prompt.text.size()) << source;
        size_t position = 0;
        prompt.from_request.push_back({prompt.text.size(), prompt.text.size()});
        for (const auto& [begin, end] : prompt.from_request) {
            ASSERT_EQ(prompt.text.substr(position, begin - position).find("٣"), std::string::npos) << source;
            ASSERT_EQ(prompt.text.substr(begin, end - begin).find("§"), std::string::npos) << source;
            position = end;
        }
    }
    EXPECT_GT(rendered, 1000U);
}

const std::string kTags =
    "{% for m in messages %}<{{ m.role }}>{{ m.content }}</>{% endfor %}"
    "{{ '<assistant>' if add_generation_prompt }}";

/// Each turn is a role and a content, or the JSON of a whole message.
std::string chat(const ChatTemplate& chat_template, const std::vector<std::vector<std::string>>& turns,
                 const std::string& variables = "null") {
    Json messages = Json::array();
    for (const auto& turn : turns) {
        messages.push_back(turn.size() == 1 ? Json::parse(turn[0]) : Json{{"role", turn[0]}, {"content", turn[1]}});
    }
    const Json kwargs = Json::parse(variables);
    try {
        const auto [text, ranges, pictures] = chat_template.render({.messages = &messages, .variables = &kwargs});
        return show(text, ranges);
    } catch (const Error& error) {
        return error.what();
    }
}

ChatTemplate parse(const std::string& source) { return {source, "<s>", "</s>"}; }

TEST(ChatTemplate, KnownRolesAreTheTemplatesOwn) {
    EXPECT_EQ(chat(parse(kTags), {{"developer", "a"}, {"user", "b"}, {"root", "c"}}),
              "<system>«a»</><user>«b»</><«root»>«c»</><assistant>");
}

TEST(ChatTemplate, FallsBackToChatMl) {
    EXPECT_EQ(chat(parse(""), {{"user", "a"}}), "<|im_start|>user\n«a»<|im_end|>\n<|im_start|>assistant\n");
}

TEST(ChatTemplate, VariablesAreTheRequestsAndCannotReplaceOurs) {
    const ChatTemplate tokens = parse("{{ bos_token }}{{ name }}{{ eos_token }}{{ tools }}");
    EXPECT_EQ(chat(tokens, {}, R"({"name": "a"})"), "<s>«a»</s>None");
    EXPECT_EQ(chat(tokens, {}, R"({"messages": []})"), "chat template: chat_template_kwargs may not set 'messages'");
}

TEST(ChatTemplate, ContinuesAFinalAssistantMessage) {
    EXPECT_EQ(chat(parse(kTags), {{"user", "a "}, {"assistant", "a "}}), "<user>«a »</><assistant>«a »");
    const ChatTemplate trimming = parse("{% for m in messages %}{{ m.role }}:\n{{ m.content | trim }}.{% endfor %}");
    EXPECT_EQ(chat(trimming, {{"assistant", "a "}}), "assistant:\n«a»");
    EXPECT_EQ(chat(trimming, {{"assistant", ""}}), "assistant:\n");
    EXPECT_THAT(chat(parse("nothing"), {{"assistant", "a"}}), HasSubstr("cannot be continued"));
}

TEST(ChatTemplate, MergesSystemMessagesOnlyWhereItMust) {
    const std::vector<std::vector<std::string>> turns{{"system", "a"}, {"user", "b"}, {"system", "c"}};
    const std::string strict =
        "{% for m in messages[1:] if m.role == 'system' %}{{ raise_exception('No.') }}{% endfor %}";
    EXPECT_EQ(chat(parse(kTags), turns), "<system>«a»</><user>«b»</><system>«c»</><assistant>");
    EXPECT_EQ(chat(parse(strict + kTags), turns), "<system>«a\n\nc»</><user>«b»</><assistant>");
    EXPECT_EQ(chat(parse("{{ raise_exception('No.') }}"), turns), "chat template: No.");
}

TEST(ChatTemplate, GivesToolCallsInTheFormThatTheTemplateTakes) {
    const auto with = [](const std::string& condition, const std::string& printed, const std::string& arguments) {
        const Json call = {{"function", {{"name", "f"}, {"arguments", arguments}}}};
        const Json message = {{"role", "assistant"}, {"tool_calls", Json::array({call})}};
        return chat(parse("{% for m in messages if m.tool_calls and " + condition +
                          " %}{% set a = m.tool_calls[0].function.arguments %}{{ " + printed + " }}{% endfor %}"),
                    {{message.dump()}});
    };
    EXPECT_EQ(with("m.content == ''", "a | tojson", R"({"k":1})"), R"({"«k»": 1})");
    EXPECT_EQ(with("m.content is none", "'' + a", R"({"k":1})"), R"(«{"k":1}»)");
    EXPECT_EQ(with("true", "a", R"({"k)"), R"(«{"k»)");
    EXPECT_EQ(with("true", "a.values() | join", R"({"k)"), R"(«{"k»)");
}

TEST(ChatTemplate, RendersFromManyThreads) {
    const ChatTemplate shared = parse("{% for m in messages %}{{ 'own ' + m.content + '.' }}{% endfor %}");
    std::vector<std::jthread> threads;
    for (const std::string word : {"a", "bb", "ccc", "dddd"}) {
        threads.emplace_back([&shared, word] {
            for (int i = 0; i < 500; ++i) ASSERT_EQ(chat(shared, {{"user", word}}), "own «" + word + "».");
        });
    }
}

}  // namespace
}  // namespace vkserve
