#include "serving/count_task.h"

#include "serving/inner_call.h"

namespace tandem::serving {
namespace {

class CountTask final : public Task, public std::enable_shared_from_this<CountTask> {
 public:
  CountTask(http::EventLoop& loop, Handler& handler, std::string_view members)
      : call(loop, handler, "/tokenize",
             [this] {
               const auto self = shared_from_this();
               handler_.guarded([this] { respond(); });
             }),
        handler_(handler),
        members_(members) {}

  InnerCall call;

 private:
  void respond() {
    handler_.record().details = call.record().details;
    const std::string tokenized = call.take();
    if (!call.ended()) return;
    const auto reply = jinja::JsonReader("The worker's reply").read(tokenized);
    const api::Field count =
        api::Fields({reply.value_or(jinja::Value()), "The worker's reply"})["count"];
    if (!count.is_set()) {
      throw api::RelayedError(502, "This model's worker cannot count a chat's tokens.");
    }
    handler_.respond(200, kJson,
                     fmt::format(R"({{{}{}"input_tokens":{}}})", members_,
                                 members_.empty() ? "" : ",", *count.integer(0)));
  }

  Handler& handler_;
  std::string members_;
};

}  // namespace

void count_tokens(DialectHost& host, Handler& handler, std::string_view tokenize_body,
                  std::string_view members) {
  const auto task = std::make_shared<CountTask>(host.frontend().loop(), handler, members);
  handler.attach(task);
  task->call.send(host.dispatch(), tokenize_body);
}

}  // namespace tandem::serving
