#include "server/chat/jinja/template.h"

#include "server/chat/jinja/interpreter.h"
#include "server/chat/jinja/lexer.h"
#include "server/chat/jinja/parser.h"

namespace vkserve::jinja {

Template::Template(std::string_view source) : body_(std::make_shared<const Body>(parse(source))) {}

Text Template::render(const Dict& variables) const {
    Interpreter interpreter(variables);
    try {
        return interpreter.render(*body_);
    } catch (const Raised&) {
        throw;
    } catch (const Exhausted& error) {
        throw Exhausted(fmt::format("line {}: {}", interpreter.line(), error.what()));
    } catch (const Error& error) {
        fail_at(interpreter.line(), error.what());
    }
}

}  // namespace vkserve::jinja
