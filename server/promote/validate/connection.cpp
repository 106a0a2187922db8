#include "server/promote/validate/connection.h"

#include <curl/curl.h>
#include <nlohmann/json.hpp>

#include <array>
#include <exception>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "server/promote/workload/routes.h"

namespace vkserve::promote {
namespace {

constexpr size_t kMaxReplyBytes = size_t{64} << 20;
constexpr long kConnectSeconds = 10;

long status_of(CURL* curl) {
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

/// One reply on its way in. Exceptions cannot pass through libcurl, so one is kept for later.
struct Arrival {
    CURL* curl;
    const std::function<void(std::string_view)>& receive;
    size_t bytes = 0;
    std::string refusal;  // the body, if the status is not 200
    std::exception_ptr failure;

    static size_t on_body(char* data, size_t /*one*/, size_t size, void* arrival) {
        auto& self = *static_cast<Arrival*>(arrival);
        try {
            self.bytes += size;
            if (self.bytes > kMaxReplyBytes) fail("the reply is over the limit of {} MiB", kMaxReplyBytes >> 20);
            status_of(self.curl) == 200 ? self.receive({data, size}) : void(self.refusal.append(data, size));
            return size;
        } catch (...) {
            self.failure = std::current_exception();
            return CURL_WRITEFUNC_ERROR;
        }
    }
};

std::string message_of(const std::string& refusal) {
    try {
        if (std::string message = error_in(parse_json(refusal, "it")); !message.empty()) return message;
    } catch (const Error&) {
        return refusal;
    }
    return refusal;
}

}  // namespace

std::string Target::quote(std::string_view message) const {
    std::string text;
    for (size_t at = 0; !key.empty() && (at = message.find(key)) != std::string_view::npos;) {
        text.append(message.substr(0, at)).append("[the key]");
        message.remove_prefix(at + key.size());
    }
    return printable(text.append(message), 300);
}

Connection::Connection(const Target& target) : target_(target), curl_(curl_easy_init(), curl_easy_cleanup) {
    if (!curl_) fail("libcurl failed to start");
}

void Connection::exchange(std::string_view path, std::string_view body,
                          const std::function<void(std::string_view)>& receive) {
    CURL* curl = curl_.get();
    const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
        curl_slist_append(curl_slist_append(nullptr, "Content-Type: application/json"), "Expect:"),
        curl_slist_free_all);
    Arrival arrival{curl, receive};
    std::array<char, CURL_ERROR_SIZE> cause{};
    const auto set = [curl](CURLoption option, auto value) { curl_easy_setopt(curl, option, value); };
    set(CURLOPT_URL, fmt::format("{}{}", target_.url, path).c_str());
    set(CURLOPT_NOPROXY, "*");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    set(CURLOPT_TIMEOUT, static_cast<long>(target_.timeout.count()));
    set(CURLOPT_HTTPHEADER, headers.get());
    set(CURLOPT_ERRORBUFFER, cause.data());
    set(CURLOPT_WRITEFUNCTION, Arrival::on_body);
    set(CURLOPT_WRITEDATA, &arrival);
    if (const char* certificates = std::getenv("SSL_CERT_FILE")) set(CURLOPT_CAINFO, certificates);
    if (!target_.key.empty()) {
        set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        set(CURLOPT_XOAUTH2_BEARER, target_.key.c_str());
    }
    if (!body.empty()) {
        set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
        set(CURLOPT_POSTFIELDS, body.data());
    }
    const CURLcode result = curl_easy_perform(curl);
    const long status = status_of(curl);
    curl_easy_reset(curl);  // which keeps the connection open

    if (arrival.failure) std::rethrow_exception(arrival.failure);
    if (result != CURLE_OK) fail("{}", cause[0] != '\0' ? cause.data() : curl_easy_strerror(result));
    if (status == 401) fail("status 401: the server wants another --api-key");
    if (status != 200) fail("status {}: {}", status, target_.quote(message_of(arrival.refusal)));
}

std::string Connection::fetch(std::string_view path, std::string_view body) {
    std::string reply;
    exchange(path, body, [&reply](std::string_view piece) { reply += piece; });
    return reply;
}

}  // namespace vkserve::promote
