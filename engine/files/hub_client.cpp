#include "engine/files/hub_client.h"

#include <curl/curl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <exception>
#include <memory>
#include <thread>
#include <utility>

namespace vkserve::hub {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kMaxAttempts = 5;
constexpr auto kFirstPause = 250ms;  // doubles with each failure
constexpr long kMaxRedirects = 10;

/// One request on its way. Exceptions cannot pass through libcurl, so the callbacks keep them for later.
class Exchange {
public:
    Exchange(const Client& client, const Transfer& transfer, std::chrono::seconds stall_limit)
        : client_(client), transfer_(transfer), stall_limit_(stall_limit) {
        if (!curl_) fail("libcurl failed to start");
        set(CURLOPT_ERRORBUFFER, message_.data());
        set(CURLOPT_WRITEFUNCTION, on_body);
        set(CURLOPT_WRITEDATA, this);
        set(CURLOPT_XFERINFOFUNCTION, on_tick);
        set(CURLOPT_XFERINFODATA, this);
        set(CURLOPT_NOPROGRESS, 0L);
    }

    template <typename T>
    void set(CURLoption option, T value) {
        curl_easy_setopt(curl_.get(), option, value);
    }

    /// The variable's value, if it has one.
    void set_from(CURLoption option, const char* variable) {
        if (const std::string value = environment(variable); !value.empty()) set(option, value.c_str());
    }

    /// A libcurl that travels with the program may expect its certificates on the machine that built it.
    void find_certificates() {
        char* expected = nullptr;
        curl_easy_getinfo(curl_.get(), CURLINFO_CAINFO, &expected);
        if (expected == nullptr || access(expected, R_OK) == 0) return;
        for (const char* bundle : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                                   "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
            if (access(bundle, R_OK) == 0) return set(CURLOPT_CAINFO, bundle);
        }
    }

    void perform() {
        const CURLcode result = curl_easy_perform(curl_.get());
        if (failure_) std::rethrow_exception(failure_);
        if (result == CURLE_OK) return check_status();
        const std::string cause = message_[0] != '\0' ? message_.data() : curl_easy_strerror(result);
        if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE) {
            fail("{}; SSL_CERT_FILE names the certificates to trust", cause);
        }
        if (result == CURLE_URL_MALFORMAT || result == CURLE_UNSUPPORTED_PROTOCOL ||
            result == CURLE_TOO_MANY_REDIRECTS) {
            throw Error(cause);
        }
        throw PassingError(cause);
    }

    [[nodiscard]] std::string header(const char* name) const {
        curl_header* found = nullptr;
        return curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : "";
    }

private:
    [[nodiscard]] long status() const {
        long code = 0;
        curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
        return code;
    }

    void check_status() const {
        const long code = status();
        if (code == 200 || code == 206) return;
        if (code == 408 || code == 429 || code >= 500) throw PassingError(fmt::format("the hub answers {}", code));
        if (code == 401 || code == 403 || code == 404) {
            fail("the hub answers {}: check the name and, if the repository is private or gated, HF_TOKEN", code);
        }
        fail("the hub answers {}", code);
    }

    void receive(std::string_view bytes) {
        if (!started_) {
            check_status();
            position_ = status() == 206 ? transfer_.offset : 0;
            if (status() == 206 && !header("Content-Range").starts_with(fmt::format("bytes {}-", position_))) {
                fail("the hub sent another range than the one asked for");
            }
            started_ = true;
        }
        transfer_.receive(position_, bytes);
        position_ += bytes.size();
        last_heard_ = Clock::now();
    }

    void tick() const {
        client_.check_cancelled();
        if (Clock::now() - last_heard_ > stall_limit_) {
            throw PassingError(fmt::format("nothing arrived for {} s", stall_limit_.count()));
        }
    }

    template <typename Work>
    static bool succeeds(void* exchange, Work work) {
        auto& self = *static_cast<Exchange*>(exchange);
        try {
            work(self);
        } catch (...) {
            self.failure_ = std::current_exception();
        }
        return !self.failure_;
    }

    static size_t on_body(char* bytes, size_t /*one*/, size_t size, void* exchange) {
        return succeeds(exchange, [&](Exchange& self) { self.receive({bytes, size}); }) ? size : CURL_WRITEFUNC_ERROR;
    }

    static int on_tick(void* exchange, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
        return succeeds(exchange, [](const Exchange& self) { self.tick(); }) ? 0 : 1;
    }

    const Client& client_;
    const Transfer& transfer_;
    std::chrono::seconds stall_limit_;
    std::array<char, CURL_ERROR_SIZE> message_{};
    std::exception_ptr failure_;
    Clock::time_point last_heard_ = Clock::now();
    bool started_ = false;
    uint64_t position_ = 0;
    std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

std::string environment(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

std::string escape_path(std::string_view path) {
    std::string escaped;
    for (const unsigned char byte : path) {
        const bool plain = std::isalnum(byte) != 0 || std::string_view("/-._~").find(byte) != std::string_view::npos;
        escaped += plain ? std::string(1, byte) : fmt::format("%{:02X}", byte);
    }
    return escaped;
}

Client::Client(std::function<bool()> cancelled)
    : cancelled_(std::move(cancelled)), endpoint_(environment("HF_ENDPOINT")), token_(environment("HF_TOKEN")) {
    if (endpoint_.empty()) endpoint_ = "https://huggingface.co";
    if (!endpoint_.starts_with("https://") && !endpoint_.starts_with("http://")) {
        fail("HF_ENDPOINT must begin with https:// or http://");
    }
    endpoint_.erase(endpoint_.find_last_not_of('/') + 1);
    token_.erase(token_.find_last_not_of(" \r\n") + 1);  // as a secret read from a file often ends
    if (!std::ranges::all_of(token_, [](unsigned char byte) { return std::isgraph(byte) != 0; })) {
        fail("HF_TOKEN holds a character that no token has");
    }
    if (const std::string limit = environment("HF_HUB_DOWNLOAD_TIMEOUT"); !limit.empty()) {
        const long seconds = std::strtol(limit.c_str(), nullptr, 10);
        if (seconds <= 0) fail("HF_HUB_DOWNLOAD_TIMEOUT must be a positive number of seconds");
        stall_limit_ = std::min<std::chrono::seconds>(std::chrono::seconds(seconds), 24h);
    }
}

std::string Client::get(const Transfer& transfer) const {
    Exchange exchange(*this, transfer, stall_limit_);
    exchange.set(CURLOPT_URL, (endpoint_ + transfer.target).c_str());
    exchange.set(CURLOPT_USERAGENT, "vkserve");
    exchange.set(CURLOPT_NOSIGNAL, 1L);
    exchange.set(CURLOPT_QUICK_EXIT, 1L);  // a time-out does not wait for a name look-up that hangs
    exchange.set(CURLOPT_BUFFERSIZE, 512L << 10);
    exchange.set(CURLOPT_TIMEOUT_MS, static_cast<long>(transfer.deadline.count()));
    exchange.set(CURLOPT_FOLLOWLOCATION, 1L);
    exchange.set(CURLOPT_MAXREDIRS, kMaxRedirects);
    exchange.set(CURLOPT_REDIR_PROTOCOLS_STR, endpoint_.starts_with("https://") ? "https" : "http,https");
    exchange.find_certificates();
    exchange.set_from(CURLOPT_CAINFO, "SSL_CERT_FILE");
    exchange.set_from(CURLOPT_CAINFO, "CURL_CA_BUNDLE");
    exchange.set_from(CURLOPT_CAPATH, "SSL_CERT_DIR");
    if (transfer.offset > 0) exchange.set(CURLOPT_RANGE, fmt::format("{}-", transfer.offset).c_str());
    if (!token_.empty()) {  // libcurl drops it when a redirect changes the host, the port or the scheme
        exchange.set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        exchange.set(CURLOPT_XOAUTH2_BEARER, token_.c_str());
    }
    exchange.perform();
    return exchange.header("Link");
}

void Client::retry(const std::function<void()>& attempt, const std::function<uint64_t()>& progress) const {
    uint64_t best = progress ? progress() : 0;
    for (int failures = 1;; ++failures) {
        try {
            return attempt();
        } catch (const PassingError& error) {
            if (progress && progress() > best) {
                best = progress();
                failures = 1;
            }
            if (failures == kMaxAttempts) fail("{} (tried {} times)", error.what(), failures);
            spdlog::warn("{}; trying again", error.what());
        }
        pause(kFirstPause * (1 << (failures - 1)));
    }
}

void Client::check_cancelled() const {
    if (cancelled_ && cancelled_()) throw Cancelled();
}

void Client::pause(std::chrono::milliseconds duration) const {
    for (const auto end = Clock::now() + duration; Clock::now() < end; std::this_thread::sleep_for(50ms)) {
        check_cancelled();
    }
}

}  // namespace vkserve::hub
