#pragma once

// The keys of a report's file.

#include "server/promote/codec.h"
#include "server/promote/report.h"

namespace vkserve::promote {

void fields(Build& it, auto visit) {
    visit("id", it.id);
    visit("version", it.version);
    visit("compiler", it.compiler);
    visit("shaders", it.shaders);
}

void fields(Identity& it, auto visit) {
    visit("url", it.url);
    visit("build", it.build);
    visit("facts", it.facts);
    visit("chosen", it.chosen);
    visit("model_files", it.model_files);
}

void fields(Reached& it, auto visit) {
    visit("pass", it.pass);
    visit("source", it.source);
    visit("device", it.device);
    visit("op", it.op);
    visit("type", it.type);
    visit("kernel", it.kernel);
    visit("count", it.count);
    visit("shapes", it.shapes);
}

void fields(Requirement& it, auto visit) {
    visit("op", it.op);
    visit("type", it.type);
    visit("shader", it.shader);
    visit("source", it.source);
}

void fields(Coverage& it, auto visit) {
    visit("required", it.required);
    visit("reached", it.reached);
    visit("rejected", it.rejected);
}

void fields(Violation& it, auto visit) {
    visit("vuid", it.vuid);
    visit("kernel", it.kernel);
    visit("count", it.count);
    visit("message", it.message);
}

void fields(ShaderValidation& it, auto visit) {
    visit("status", it.status);
    visit("reason", it.reason);
    visit("control_caught", it.control_caught);
    visit("violations", it.violations);
    visit("remarks", it.remarks);
}

void fields(Alternative& it, auto visit) {
    visit("token", it.token);
    visit("logprob", it.logprob);
}

void fields(DrawnToken& it, auto visit) {
    visit("token", it.token);
    visit("logprob", it.logprob);
    visit("top", it.top);
}

void fields(Call& it, auto visit) {
    visit("name", it.name);
    visit("arguments", it.arguments);
}

void fields(Output& it, auto visit) {
    visit("error", it.error);
    visit("text", it.text);
    visit("reasoning", it.reasoning);
    visit("calls", it.calls);
    visit("finish", it.finish);
    visit("tokens", it.tokens);
    visit("embeddings", it.embeddings);
}

void fields(Check& it, auto visit) {
    visit("criterion", it.criterion);
    visit("passed", it.passed);
    visit("detail", it.detail);
}

void fields(Latency& it, auto visit) {
    visit("first_token_ms", it.first_token_ms);
    visit("total_ms", it.total_ms);
    visit("tokens", it.tokens);
}

void fields(RequestResult& it, auto visit) {
    visit("id", it.id);
    visit("path", it.path);
    visit("body", it.body);
    visit("body_hash", it.body_hash);
    visit("takes_likeliest", it.takes_likeliest);
    visit("output", it.output);
    visit("output_hash", it.output_hash);
    visit("served", it.served);
    visit("batched", it.batched);
    visit("checks", it.checks);
    visit("sign_off", it.sign_off);
    visit("latencies", it.latencies);
}

void fields(SelftestResult& it, auto visit) {
    visit("op", it.op);
    visit("device", it.device);
    visit("passed", it.passed);
    visit("failed", it.failed);
    visit("first_failure", it.first_failure);
}

void fields(Throughput& it, auto visit) {
    visit("clients", it.clients);
    visit("tokens_per_second", it.tokens_per_second);
    visit("error", it.error);
}

void fields(Report& it, auto visit) {
    visit("created", it.created);
    visit("identity", it.identity);
    visit("coverage", it.coverage);
    visit("shader_validation", it.shader_validation);
    visit("requests", it.requests);
    visit("selftests", it.selftests);
    visit("throughput", it.throughput);
}

}  // namespace vkserve::promote
